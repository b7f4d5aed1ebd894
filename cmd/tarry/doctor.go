package main

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tarry/tarry/sidecar"
)

func newDoctorCommand(out *output) *cobra.Command {
	var (
		s      settings
		strict bool
	)
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Check that a Kafka cluster suits Tarry, and say what to fix",
		Long: `Doctor takes the configuration and flags of "tarry run", and checks the cluster's
version, transactions, ACLs, topics and their settings, sources and targets,
hanging transactions, links' clusters, and this machine's clock and disk.

It needs no running Tarry, and disturbs none: it joins no group, starts no
transaction and creates no topic.

A failure means that Tarry would not start, or that some messages could not go
on; a warning, that a promise or a feature is at risk. It exits 5 if there is a
failure, 4 if it cannot connect, and 1 if the configuration is invalid.`,
		Example: `  tarry doctor --brokers localhost:9092
  tarry doctor --config tarry.yaml --strict
  tarry doctor --config tarry.yaml --json | jq '.findings[] | select(.level == "failure")'`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			cfg, err := s.load()
			if err != nil {
				return err
			}
			found, err := sidecar.Diagnose(cmd.Context(), cfg)
			if err != nil {
				return err
			}
			if err := out.result(found, describeDiagnosis(found)); err != nil {
				return err
			}
			switch {
			case !found.Connected:
				return statusError{errors.New("cannot connect to Kafka"), exitNoAnswer}
			case found.Failures > 0:
				return statusError{errors.New("some checks failed"), exitDegraded}
			case strict && found.Warnings > 0:
				return statusError{errors.New("there are warnings, and --strict is on"), exitDegraded}
			}
			return nil
		},
	}
	cmd.Flags().BoolVar(&strict, "strict", false, "exit 5 for warnings too")
	s.addFileFlag(cmd.Flags())
	s.addBrokersFlag(cmd.Flags())
	s.addDataDirFlag(cmd.Flags())
	s.addInstanceFlags(cmd.Flags())
	return cmd
}

func describeDiagnosis(found sidecar.Diagnosis) string {
	var rows [][]string
	for _, f := range found.Findings {
		level := string(f.Level)
		if level == "failure" || level == "warning" {
			level = strings.ToUpper(level)
		}
		rows = append(rows, []string{level, string(f.Check), harmless(f.Summary)})
		if len(f.Subjects) > 0 {
			rows = append(rows, []string{"", "", "For: " + harmless(someOf(f.Subjects))})
		}
		if f.Fix != "" {
			rows = append(rows, []string{"", "", "Fix: " + harmless(f.Fix)})
		}
	}
	return aligned(rows) + fmt.Sprintf("\n%s, %s, %d skipped.\n", counted(found.Failures, "failure"), counted(found.Warnings, "warning"), found.Skipped)
}
