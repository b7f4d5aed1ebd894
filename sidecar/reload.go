package sidecar

import (
	"context"
	"fmt"
	"reflect"

	"github.com/tarry/tarry/router"
	"github.com/tarry/tarry/sidecar/internal/topics"
)

// Reload puts the exchanges, queues, bindings and schedules of cfg in place of those that the instance was configured
// with. If cfg is not valid, nothing changes. Other settings need a restart, and are logged if they differ.
func (s *Sidecar) Reload(cfg *Config) error {
	if err := cfg.Validate(); err != nil {
		return err
	}
	file := cfg.Definitions()
	// Validate went by the name in cfg, which need not be the one in use.
	if _, problems := router.Compile(file, s.cfg.Reserved()); len(problems) > 0 {
		return fmt.Errorf("%s[%d]: %s", problems[0].List, problems[0].Index, problems[0].Text)
	}
	s.topology.file.Store(&file)
	s.schedules.Store(&cfg.Schedules)
	s.wakeEngines()
	// Last, so that pushing starts on topics that exist.
	defer func() {
		select {
		case s.reloaded <- struct{}{}:
		default:
		}
	}()
	v, err := s.topology.latest()
	if err != nil {
		return err
	}
	// An instance that is still starting creates the topics as it does so.
	if s.topology.registry.Load() != nil {
		ctx, cancel := context.WithTimeout(context.Background(), requestTimeout)
		defer cancel()
		existing, _ := topics.Describe(ctx, s.admin) // without it, each topic is looked up
		s.keepQueueTopics(ctx, v, existing)
	}
	if changed := needRestart(s.cfg, cfg); len(changed) > 0 {
		s.log.Warn("some changed settings need a restart to take effect", "settings", changed)
	}
	s.log.Info("reloaded the configuration", "exchanges", len(file.Exchanges), "queues", len(file.Queues), "bindings", len(file.Bindings))
	return nil
}

// needRestart gives keys and never values, which may be secrets.
func needRestart(running, next *Config) (keys []string) {
	a, b := reflect.ValueOf(running).Elem(), reflect.ValueOf(next).Elem()
	for i := range a.NumField() {
		switch key := a.Type().Field(i).Tag.Get("yaml"); key {
		case "", "exchanges", "queues", "bindings", "schedules":
		default:
			if !reflect.DeepEqual(a.Field(i).Interface(), b.Field(i).Interface()) {
				keys = append(keys, key)
			}
		}
	}
	return keys
}
