package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	coordinationv1 "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

const domain = "alpha.sharding.timebertt.dev"

// Shard is all that makes this controller one: a Lease of its own, a filtered cache, and answers to drains.
type Shard struct {
	Ring, Name, LeaseNamespace string
}

// ShardFromEnv reads the variables that ShardedController sets.
func ShardFromEnv() (Shard, error) {
	s := Shard{os.Getenv("SHARD_RING"), os.Getenv("SHARD_NAME"), os.Getenv("SHARD_LEASE_NAMESPACE")}
	if s.Ring == "" || s.Name == "" || s.LeaseNamespace == "" {
		return s, fmt.Errorf("set SHARD_RING, SHARD_NAME and SHARD_LEASE_NAMESPACE, or deploy with ShardedController")
	}
	return s, nil
}

func (s Shard) shardLabel() string { return "shard." + domain + "/" + s.Ring }
func (s Shard) drainLabel() string { return "drain." + domain + "/" + s.Ring }

// Lease takes the place of the leader election lock, so the manager works only while this replica holds it.
func (s Shard) Lease(config *rest.Config) (resourcelock.Interface, error) {
	leases, err := coordinationv1.NewForConfig(config)
	return &resourcelock.LeaseLock{
		Client:     leases,
		LeaseMeta:  metav1.ObjectMeta{Namespace: s.LeaseNamespace, Name: s.Name},
		Labels:     map[string]string{domain + "/controllerring": s.Ring},
		LockConfig: resourcelock.ResourceLockConfig{Identity: s.Name},
	}, err
}

// Selector matches the objects of this shard.
func (s Shard) Selector() labels.Selector {
	return labels.SelectorFromSet(labels.Set{s.shardLabel(): s.Name})
}

// CanWatch lists and watches each kind once. Call it before the manager starts: a Lease draws namespaces, which a shard
// whose caches cannot sync would leave unserved. It fills no cache, as objects may move until the Lease is held.
func (s Shard) CanWatch(ctx context.Context, config *rest.Config, kinds ...client.Object) error {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	c, err := client.NewWithWatch(config, client.Options{})
	if err != nil {
		return err
	}
	own := client.MatchingLabelsSelector{Selector: s.Selector()}
	for _, kind := range kinds {
		gvk, err := c.GroupVersionKindFor(kind)
		if err != nil {
			return err
		}
		list := &metav1.PartialObjectMetadataList{}
		list.SetGroupVersionKind(gvk.GroupVersion().WithKind(gvk.Kind + "List"))
		if err := c.List(ctx, list, own, client.Limit(1)); err != nil {
			return fmt.Errorf("the cache of %s cannot sync: %w", gvk.Kind, err)
		}
		from := &client.ListOptions{Raw: &metav1.ListOptions{ResourceVersion: list.ResourceVersion}}
		watch, err := c.Watch(ctx, list, from, own)
		if err != nil {
			return fmt.Errorf("the cache of %s cannot sync: %w", gvk.Kind, err)
		}
		watch.Stop()
	}
	return nil
}

// acknowledge removes both labels if they are still as we saw them. A condition on the resource version would never hold
// for an object that is written all the time.
func (s Shard) acknowledge(ctx context.Context, c client.Client, object client.Object) error {
	operations := []map[string]string{{"op": "test", "path": "/metadata/uid", "value": string(object.GetUID())}}
	for _, label := range []string{s.shardLabel(), s.drainLabel()} {
		path := "/metadata/labels/" + strings.ReplaceAll(label, "/", "~1")
		operations = append(operations,
			map[string]string{"op": "test", "path": path, "value": object.GetLabels()[label]},
			map[string]string{"op": "remove", "path": path})
	}
	patch, err := json.Marshal(operations)
	if err != nil {
		return err
	}
	return c.Patch(ctx, object, client.RawPatch(types.JSONPatchType, patch))
}

// Sharded runs do for the objects of this shard, and gives up those that are drained.
// The work queue never runs one object twice at once, so by then its last reconcile has ended.
func Sharded[T client.Object](s Shard, c client.Client, kind T, do func(context.Context, T) error) reconcile.Func {
	return func(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
		object := kind.DeepCopyObject().(T)
		if err := c.Get(ctx, request.NamespacedName, object); err != nil {
			return ctrl.Result{}, client.IgnoreNotFound(err)
		}

		if _, drained := object.GetLabels()[s.drainLabel()]; drained {
			return ctrl.Result{}, client.IgnoreNotFound(s.acknowledge(ctx, c, object))
		}

		log := ctrl.LoggerFrom(ctx).V(1).WithValues("uid", object.GetUID())
		log.Info("reconcile begins")
		defer log.Info("reconcile ends")
		return ctrl.Result{}, do(ctx, object)
	}
}
