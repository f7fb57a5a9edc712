package rehearse

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/object"
	"github.com/proa-project/proa/internal/rehearse/origin"
	"github.com/proa-project/proa/internal/rehearse/scenario"
	"github.com/proa-project/proa/internal/runtime/sim"
	"github.com/proa-project/proa/internal/simulator"
)

// start does what a step does at once, and adds a task for the rest.
func (r *run) start(step scenario.Step) error {
	switch {
	case step.Apply != nil:
		return r.startApply(step)
	case step.SetImage != nil:
		return r.setImage(step)
	case step.Scale != nil:
		return r.scale(step)
	case step.Demand != nil:
		return r.demand(step)
	}
	target := cmp.Or(step.Drain, step.Upgrade, step.Lose, step.MemoryPressure)
	nodes, err := r.nodesOf(target)
	if err != nil {
		return err
	}
	var names []string
	for _, node := range nodes {
		names = append(names, node.Name)
	}
	what := target.String()
	if target.Ref.Kind == nil {
		what = fmt.Sprintf("%s (%s)", target, counted(len(nodes), "node"))
	}
	switch {
	case step.Drain != nil:
		r.journal.step("Drain %s", what)
		r.tasks = append(r.tasks, r.drainInTurn(names))
	case step.Upgrade != nil:
		r.journal.step("Upgrade %s, %d at a time", what, max(step.Batch, 1))
		r.tasks = append(r.tasks, r.upgrade(names, max(step.Batch, 1)))
	case step.Lose != nil:
		r.journal.step("Lose %s", what)
		return r.while(step, names, "Power returns to "+what, r.cutPower)
	default:
		r.journal.step("Take %v of the memory of %s", step.Memory, what)
		return r.while(step, names, "Give back the memory of "+what, func(name string, on bool) error { return r.press(name, *step.Memory, on) })
	}
	return nil
}

// while does something to nodes, and undoes it when the step's time is over.
func (r *run) while(step scenario.Step, nodes []string, ending string, set func(node string, on bool) error) error {
	each := func(on bool) (err error) {
		for _, name := range nodes {
			err = cmp.Or(err, set(name, on))
		}
		return err
	}
	if step.For != nil {
		until := r.clock.Now().Add(time.Duration(*step.For))
		r.extend(until)
		r.tasks = append(r.tasks, func() (bool, error) {
			if !r.reached(until) {
				return false, nil
			}
			r.journal.step("%s", ending)
			return true, each(false)
		})
	}
	return each(true)
}

type tree = map[string]any

// patch takes a strategic merge patch.
func (r *run) patch(obj object.Object, subresource string, patch tree) error {
	encoded, err := json.Marshal(patch)
	write := client.Patch(obj, types.StrategicMergePatchType, encoded)
	if write.Subresource = subresource; err != nil {
		return err
	}
	return r.write(write)
}

func (r *run) node(name string) *corev1.Node {
	return client.Get[*corev1.Node](r.admin, object.Key{Name: name})
}

// patchNode passes over one that an autoscaler has removed meanwhile.
func (r *run) patchNode(name string, patch tree) error {
	node := &corev1.Node{}
	node.Name = name
	if err := r.patch(node, "", patch); !apierrors.IsNotFound(err) {
		return err
	}
	return nil
}

// annotate removes the annotation unless on is set.
func (r *run) annotate(node, key, value string, on bool) error {
	annotations := tree{key: nil}
	if on {
		annotations[key] = value
	}
	return r.patchNode(node, tree{"metadata": tree{"annotations": annotations}})
}

// cutPower lets a node come back only when nothing else keeps it off.
func (r *run) cutPower(name string, off bool) error {
	if _, known := r.outages[name]; !known && !simulator.Powered(r.node(name)) {
		r.outages[name]++ // it was down before the rehearsal
	}
	if off {
		r.outages[name]++
	} else {
		r.outages[name]--
	}
	return r.annotate(name, simulator.FailedAnnotation, "true", r.outages[name] > 0)
}

func (r *run) press(name string, memory scenario.Share, on bool) error {
	node := r.node(name)
	if node == nil {
		return nil
	}
	if bytes := memory.Of(node.Status.Capacity.Memory().Value()); on {
		r.burdens[name] += bytes
	} else {
		r.burdens[name] -= bytes
	}
	return r.annotate(name, sim.MemoryAnnotation, strconv.FormatInt(r.burdens[name], 10), r.burdens[name] > 0)
}

func (r *run) scale(step scenario.Step) error {
	found, err := r.existing(step.Scale)
	if err != nil {
		return err
	}
	r.journal.step("Scale %v to %d", step.Scale.Ref, step.Replicas)
	if err := r.patch(found, "scale", tree{"spec": tree{"replicas": step.Replicas}}); err != nil {
		return step.Errorf("%w", err)
	}
	return nil
}

func (r *run) setImage(step scenario.Step) error {
	found, err := r.existing(step.SetImage)
	if err != nil {
		return err
	}
	spec, lists := &shapeOf(found).template.Spec, map[string]string{}
	for list, containers := range map[string][]corev1.Container{"containers": spec.Containers, "initContainers": spec.InitContainers} {
		for _, container := range containers {
			lists[container.Name] = list
		}
	}
	name := step.Container
	if name == "" && len(spec.Containers) == 1 {
		name = spec.Containers[0].Name
	}
	if names := slices.Sorted(maps.Keys(lists)); name == "" {
		return step.Errorf("%v has several containers, so the step needs container%s", step.SetImage.Ref, scenario.Choose("", names))
	} else if lists[name] == "" {
		return step.Errorf("%v has no container %q%s", step.SetImage.Ref, name, scenario.Choose(name, names))
	}
	if err := r.spoil(step, []string{step.Image}); err != nil {
		return err
	}
	r.journal.step("Set the image of %v to %s%s", step.SetImage.Ref, step.Image, remarkOn(step.Release))
	if err := r.patch(found, "", tree{"spec": tree{"template": tree{"spec": tree{lists[name]: []tree{{"name": name, "image": step.Image}}}}}}); err != nil {
		return step.Errorf("%w", err)
	}
	return nil
}

func remarkOn(release scenario.Release) string {
	return map[scenario.Release]string{scenario.Crashes: ", a release that crashes", scenario.NeverReady: ", a release that never turns ready"}[release]
}

// spoil gives a step's fault to those of its images that no Pod has yet.
func (r *run) spoil(step scenario.Step, images []string) error {
	if step.Release == "" {
		return nil
	}
	for _, pod := range client.List[*corev1.Pod](r.admin, object.Query{}) {
		for _, container := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
			images = slices.DeleteFunc(images, func(image string) bool { return image == container.Image && r.habits.faults[image] == "" })
		}
	}
	if len(images) == 0 {
		return step.Errorf("release: the step brings in no image that Pods do not run already")
	}
	for _, image := range images {
		r.habits.faults[image] = step.Release
	}
	return nil
}

// startApply lets the cluster settle between the waves.
func (r *run) startApply(step scenario.Step) error {
	var images []string
	for _, d := range r.manifests[*step.Apply] {
		images = append(images, imagesIn(d)...)
	}
	r.journal.step("Apply %s%s", step.Apply.Written, remarkOn(step.Release))
	all := waves(r.manifests[*step.Apply])
	left := all[:]
	r.tasks = append(r.tasks, func() (done bool, err error) {
		for before := r.cluster.API.Revision(); len(left) > 0 && r.cluster.API.Revision() == before; left = left[1:] {
			if err := r.applyAll(left[0]); err != nil {
				return false, step.Errorf("%w", err)
			}
		}
		return len(left) == 0, nil
	})
	return r.spoil(step, images)
}

func (r *run) applyAll(documents []origin.Document) (err error) {
	for i := 0; i < len(documents) && err == nil; i++ {
		err = r.apply(documents[i], false)
	}
	return err
}
