package triage

import (
	"context"
	"fmt"
	"strings"

	"mongo-processor/config"
	"mongo-processor/internal/ops/job"
	"mongo-processor/internal/store/parked"
	"mongo-processor/internal/terminal"
)

// Chosen is a site, and the entries that a Choice stands for there.
type Chosen struct {
	*job.Site
	Store  *parked.Store
	Filter parked.Filter
}

// With connects, resolves the choice and calls work. A name that stands
// for no entry, or for several, stops it before anything is done.
func With(ctx context.Context, env job.Env, needs config.Needs, choice Choice, work func(Chosen) error) error {
	filter, named, err := choice.parse()
	if err != nil {
		return job.Usagef("%w", err)
	}
	site, err := env.Open(ctx, needs)
	if err != nil {
		return err
	}
	defer site.Close()
	store, topic := parked.NewStore(site.Sink), site.Config.Topic
	if choice.AllTopics {
		topic = ""
	}
	filter.Topic = topic
	for i, one := range named {
		if len(one.IDs) == 0 { // an id finds its entry in any topic
			one.Topic = topic
		}
		id, err := findID(ctx, store, choice.Names[i], one)
		if err != nil {
			return err
		}
		filter.IDs, filter.Topic = append(filter.IDs, id), ""
	}
	elsewhere, err := store.CountElsewhere(ctx, filter)
	if err != nil {
		return err
	}
	if elsewhere > 0 {
		env.Warnf("leaving out %s of other topics than %q; --all-topics takes in every topic", terminal.Plural(elsewhere, "entry", "entries"), filter.Topic)
	}
	return work(Chosen{Site: site, Store: store, Filter: filter})
}

func findID(ctx context.Context, store *parked.Store, name string, filter parked.Filter) (string, error) {
	found, err := store.Find(ctx, filter, parked.Summary)
	switch {
	case err != nil:
		return "", err
	case len(found) > 1:
		return "", job.Usagef("%s is the record of several entries, from different or recreated topics; give an id: %s", name, strings.Join(parked.IDs(found), ", "))
	case len(found) == 1:
		return found[0].ID, nil
	case filter.Topic != "":
		name = fmt.Sprintf("%s of topic %q", name, filter.Topic)
	}
	return "", fmt.Errorf(`there is no parked entry %s; it may have been applied or discarded. See "mongo-processor parked list"`, name)
}

// One returns the only entry chosen. what names the thing that needs it.
func (c Chosen) One(ctx context.Context, what string) (only *parked.Entry, err error) {
	err = c.Store.Walk(ctx, c.Filter, parked.Whole, func(page []*parked.Entry) error {
		if only != nil || len(page) > 1 {
			return job.Usagef(`%s is for one entry, and several are chosen; give its id from "mongo-processor parked list", or PARTITION:OFFSET`, what)
		}
		only = page[0]
		return nil
	})
	if err == nil && only == nil {
		err = fmt.Errorf("%s is for one entry, and no parked entry matches", what)
	}
	return only, err
}
