package sink

import (
	"context"
	"fmt"
	"hash/fnv"
	"slices"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
)

// Snapshot isolation lets two transactions each change a different version of
// one object and both commit, leaving a master that suits neither. So each
// inserts and deletes one guard: a document that lists its objects, under a
// unique index. Of two that list the same object, one must start again.

// guardIndex is sparse, since the guards of format 1 have no list.
var guardIndex = mongo.IndexModel{Keys: bson.D{{Key: "objects", Value: 1}}, Options: options.Index().SetUnique(true).SetSparse(true)}

type guardDocument struct {
	ID      bson.ObjectID `bson:"_id"`
	Objects []int64       `bson:"objects"`
}

// Guard is how one transaction keeps others from its objects.
type Guard struct {
	session *Session
	// whole, if set, are the keys of a lane, which stand for all objects.
	whole []int64
}

// place keeps other transactions from the objects until this one ends, and leaves nothing stored.
func (g Guard) place(ctx context.Context, objects []Object) error {
	s := g.session.sink
	if len(objects) == 0 || s.Standalone {
		return nil
	}
	guard := guardDocument{ID: bson.NewObjectID(), Objects: g.whole}
	if g.whole == nil {
		guard.Objects = append(make([]int64, 0, len(objects)+laneCount), slotKey(0, g.session.slot), slotKey(1, g.session.slot))
		for _, o := range objects {
			guard.Objects = append(guard.Objects, o.Hash())
		}
		slices.Sort(guard.Objects)
	}
	collection := s.DB.Collection(guardsName)
	_, err := collection.InsertOne(ctx, guard)
	if err == nil {
		_, err = collection.DeleteOne(ctx, bson.D{{Key: "_id", Value: guard.ID}})
	}
	if err != nil {
		g.session.slot = s.lanes.nextSlot() // in case another process has the same
		return fmt.Errorf("write to %s: %w", guardsName, err)
	}
	return nil
}

// Hash is the same in every process and release. Two objects that share one only cost a needless retry.
func (o Object) Hash() int64 {
	hash := fnv.New64a()
	hash.Write([]byte(o.Bucket + "/" + o.Name))
	return int64(hash.Sum64())
}
