package sidecar

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/tarry/tarry/internal/config"
	"github.com/tarry/tarry/sidecar/internal/declared"
	"github.com/tarry/tarry/sidecar/internal/disk"
	"github.com/tarry/tarry/sidecar/internal/doctor"
	"github.com/tarry/tarry/sidecar/internal/registry"
	"github.com/tarry/tarry/sidecar/internal/topics"
)

// A Diagnosis is what Diagnose found, as docs/doctor.md describes it.
type Diagnosis = doctor.Report

// Diagnose checks whether an instance with this configuration would work here, and disturbs none that is
// running. It fails only if the configuration is invalid or ctx ends.
func Diagnose(ctx context.Context, cfg *Config) (Diagnosis, error) {
	return (&Sidecar{cfg: cfg, now: time.Now}).diagnose(ctx, requestTimeout)
}

// diagnose needs only the configuration and the clock of a Sidecar.
func (s *Sidecar) diagnose(ctx context.Context, patience time.Duration) (Diagnosis, error) {
	if err := s.cfg.Validate(); err != nil {
		return Diagnosis{}, err
	}
	state, err := declared.Build(s.cfg.Definitions(), nil, s.cfg.Reserved(), nil)
	if err != nil {
		return Diagnosis{}, err
	}
	limits := doctor.Limits{Patience: patience, TransactionTimeout: transactionTimeout, MaxSkew: maxSkew, MinJournalBytes: minJournalBatchBytes}
	x := &examiner{Sidecar: s, Exam: doctor.New(s.cfg, limits, s.now), state: state}
	if x.Connect(ctx) {
		defer x.Client.Close()
		if x.Try(ctx, doctor.Sources, x.listTopics) {
			x.Try(ctx, doctor.Topics, x.readRegistry)
		}
		x.Exam.Run(ctx, x.needs())
		x.Try(ctx, doctor.ACLs, x.checkAllow)
		x.checkStarts(ctx)
		x.Try(ctx, doctor.Topics, x.checkRetention)
		x.CheckLinks(ctx)
	}
	x.checkDisk()
	return x.Report(), ctx.Err()
}

// An examiner works out what the deployment needs, from the configuration and from what it has stored.
type examiner struct {
	*Sidecar
	*doctor.Exam
	visible map[string]topics.Info
	state   *declared.State
	entries map[string][]byte // of the sources that have run
}

func (x *examiner) listTopics(ctx context.Context) (err error) {
	if x.visible, err = topics.Describe(ctx, x.Client); err != nil {
		return err
	}
	for _, source := range x.cfg.Sources {
		if source.Pattern == "" {
			continue
		}
		pattern, matched := regexp.MustCompile(source.Pattern), false // the configuration is valid
		for name := range x.visible {
			matched = matched || !x.cfg.Internal(name) && pattern.MatchString(name)
		}
		if !matched {
			x.Find(doctor.Sources, doctor.Note, "A pattern matches no topic that Tarry may see.",
				"If it should, check the pattern, and that Tarry has Read on those topics.", source.Pattern)
		}
	}
	return nil
}

func (x *examiner) readRegistry(ctx context.Context) error {
	name := x.registrySpec().name
	infos, err := topics.Describe(ctx, x.Client, name)
	if err != nil || infos[name].Absent() {
		return err
	}
	if !infos[name].Allows(kadm.OpRead) {
		x.Find(doctor.Topics, doctor.Skipped, "Queues and bindings that were declared at run time were not checked.", "Grant the rights that are missing.", name)
		return nil
	}
	stored, err := registry.Open(name, x.Options)
	if err != nil {
		return err
	}
	defer stored.Close()
	if err := stored.Sync(ctx); err != nil {
		return err
	}
	state, err := declared.Build(x.cfg.Definitions(), stored.List(declared.Prefix), x.cfg.Reserved(), nil)
	if err != nil {
		x.Find(doctor.Topics, doctor.Failure, fmt.Sprintf("The declarations cannot be read: %v", err), "Upgrade this copy of Tarry.", name)
		return nil
	}
	if x.state = state; len(state.Problems) > 0 {
		x.Find(doctor.Targets, doctor.Warning, "Some declared items are not in force as written.", "Mend or delete them with tarry declare.", state.Problems...)
	}
	// Listed again, since a journal that an entry names was created before the entry was written.
	x.entries = stored.List(sourceEntryPrefix)
	if x.visible, err = topics.Describe(ctx, x.Client); err == nil {
		x.checkJournals()
	}
	return err
}

func (x *examiner) checkJournals() {
	for name, value := range x.entries {
		var entry sourceEntry
		_, configured := x.cfg.SourceFor(name)
		_, exists := x.visible[name]
		switch journal := x.cfg.JournalTopic(name); {
		case json.Unmarshal(value, &entry) != nil || entry.Format > sourceEntryFormat:
			x.Find(doctor.Topics, doctor.Failure, "A source's entry is damaged, or from a newer Tarry.", "Upgrade this copy of Tarry.", name)
		case configured && exists && hexID(x.visible[journal].ID) != entry.JournalID && !slices.Contains(x.cfg.AbandonJournals, entry.JournalID):
			x.Find(doctor.Topics, doctor.Failure, "A journal was deleted or is hidden by ACLs, so its source is not read.",
				fmt.Sprintf("To give up its pending messages and read the source anew, set abandon_journals: [%q].", entry.JournalID), journal)
		}
	}
}

func (x *examiner) checkAllow(ctx context.Context) error {
	enforced, err := enforcesACLs(ctx, x.Client, x.cfg.Kafka)
	if fix := missingAllow(x.cfg, x.state.Topology.Definitions()); enforced && fix != "" {
		x.Find(doctor.ACLs, doctor.Failure, "Tarry will not start: the cluster enforces ACLs, and a record could have it write to any topic with its own rights.",
			"In the configuration, "+fix)
	}
	return err
}

func (x *examiner) checkStarts(ctx context.Context) {
	for name := range x.visible {
		source, _ := x.cfg.SourceFor(name)
		if !config.Finds(x.cfg, name, x.visible) || !needsStart(source) || x.entries[name] != nil {
			continue
		}
		var scan pastScan
		switch err := scan.look(ctx, x.Client, x.Options, name); {
		case scan.found:
			x.Find(doctor.Sources, doctor.Failure, "A new source is not read, because its topic already holds records.", "To choose, "+startChoice+".", name)
		case err != nil || !scan.finished():
			x.Find(doctor.Sources, doctor.Skipped, "A new source's records could not all be read. Unless they are all schedules, it needs a start.", "To choose, "+startChoice+".", name)
		}
	}
}

// checkDisk does not open the data directory, which a running instance has locked.
func (x *examiner) checkDisk() {
	dir := x.cfg.DataDir
	info, err := os.Stat(dir)
	for errors.Is(err, fs.ErrNotExist) && filepath.Dir(dir) != dir {
		dir = filepath.Dir(dir)
		info, err = os.Stat(dir)
	}
	if err != nil || !info.IsDir() {
		x.Find(doctor.Disk, doctor.Failure, "The data directory cannot be reached, or is a file.", "Set data_dir or --data-dir to a directory that Tarry may write.", x.cfg.DataDir)
		return
	}
	switch free, err := disk.Free(dir); {
	case err != nil:
		x.Find(doctor.Disk, doctor.Skipped, fmt.Sprintf("Free space cannot be measured: %v", err), "Watch it yourself: min_free_disk has no effect here.", x.cfg.DataDir)
	case free < int64(x.cfg.MinFreeDisk):
		x.Find(doctor.Disk, doctor.Failure, fmt.Sprintf("With %d MiB free, which is less than min_free_disk, no source is read.", free/int64(config.MiB)),
			"Free some space, or enlarge the disk.", x.cfg.DataDir)
	default:
		x.Pass(doctor.Disk, "%s has %d MiB free.", x.cfg.DataDir, free/int64(config.MiB))
	}
}
