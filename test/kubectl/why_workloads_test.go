package kubectl

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"sigs.k8s.io/yaml"

	"github.com/proa-project/proa/internal/controller/podstate"
)

type tree = map[string]any

// run applies KIND/NAME, whose Pods have the label app=NAME and one container. YAML after meta=,
// spec=, pod= and container= is added to those parts. sim.KEY=VALUE is an annotation that scripts the Pods.
func (p *patient) run(args []string) error {
	kind, name, _ := strings.Cut(args[0], "/")
	labels, script := tree{"app": name}, tree{}
	container := tree{"name": "app", "image": "app:1"}
	pod, meta := tree{"containers": []tree{container}}, tree{"name": name}
	template := tree{"metadata": tree{"labels": labels, "annotations": script}, "spec": pod}
	version, spec := "apps/v1", tree{"selector": tree{"matchLabels": labels}, "template": template}
	switch kind {
	case "Pod":
		version, spec, meta["labels"], meta["annotations"] = "v1", pod, labels, script
	case "Job":
		version, spec, pod["restartPolicy"] = "batch/v1", tree{"template": template}, "Never"
	case "CronJob":
		version, spec, pod["restartPolicy"] = "batch/v1", tree{"jobTemplate": tree{"spec": tree{"template": template}}}, "Never"
	case "Service":
		version, spec = "v1", tree{"selector": labels, "ports": []tree{{"port": 80}}}
	}
	for _, arg := range args[1:] {
		part, text, _ := strings.Cut(arg, "=")
		if key, scripts := strings.CutPrefix(part, "sim."); scripts {
			script["sim.proa/"+key] = text
			continue
		}
		var more tree
		if err := yaml.Unmarshal([]byte("{"+text+"}"), &more); err != nil {
			return err
		}
		maps.Copy(map[string]tree{"meta": meta, "spec": spec, "pod": pod, "container": container}[part], more)
	}
	p.cluster.Apply(string(must(json.Marshal(tree{"apiVersion": version, "kind": kind, "metadata": meta, "spec": spec}))))
	return nil
}

func denying(message string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var review admissionv1.AdmissionReview
		must(0, json.NewDecoder(r.Body).Decode(&review))
		review.Response = &admissionv1.AdmissionResponse{UID: review.Request.UID, Result: &metav1.Status{Message: message}}
		w.Header().Set("Content-Type", "application/json")
		must(0, json.NewEncoder(w).Encode(review))
	}
}

// wellness judges a cluster by its objects' statuses alone, without the code that is under test.
func (p *patient) wellness() error {
	c, ctx, all := kubernetes.NewForConfigOrDie(p.cluster.RESTConfig()), p.t.Context(), metav1.ListOptions{}
	var faults []error
	check := func(well bool, obj metav1.Object, status any) {
		if !well || obj.GetDeletionTimestamp() != nil {
			faults = append(faults, fmt.Errorf("%T %s is not well: %s", obj, obj.GetName(), must(json.Marshal(status))))
		}
	}
	for _, pod := range must(c.CoreV1().Pods("").List(ctx, all)).Items {
		restarting := slices.ContainsFunc(pod.Status.ContainerStatuses, func(s corev1.ContainerStatus) bool { return s.RestartCount > 0 })
		check(podstate.Ready(&pod) && !restarting || pod.Status.Phase == corev1.PodSucceeded, &pod, pod.Status)
	}
	for _, d := range must(c.AppsV1().Deployments("").List(ctx, all)).Items {
		check(d.Status.AvailableReplicas == *d.Spec.Replicas && d.Status.UpdatedReplicas == *d.Spec.Replicas, &d, d.Status)
	}
	for _, set := range must(c.AppsV1().StatefulSets("").List(ctx, all)).Items {
		check(set.Status.AvailableReplicas == *set.Spec.Replicas && set.Status.UpdatedReplicas == *set.Spec.Replicas, &set, set.Status)
	}
	for _, set := range must(c.AppsV1().DaemonSets("").List(ctx, all)).Items {
		check(set.Status.NumberReady == set.Status.DesiredNumberScheduled, &set, set.Status)
	}
	for _, job := range must(c.BatchV1().Jobs("").List(ctx, all)).Items {
		check(job.Status.CompletionTime != nil, &job, job.Status)
	}
	for _, claim := range must(c.CoreV1().PersistentVolumeClaims("").List(ctx, all)).Items {
		check(claim.Status.Phase == corev1.ClaimBound, &claim, claim.Status)
	}
	for _, budget := range must(c.PolicyV1().PodDisruptionBudgets("").List(ctx, all)).Items {
		check(budget.Status.DisruptionsAllowed > 0, &budget, budget.Status)
	}
	for _, hpa := range must(c.AutoscalingV2().HorizontalPodAutoscalers("").List(ctx, all)).Items {
		check(len(hpa.Status.CurrentMetrics) > 0 && hpa.Status.CurrentMetrics[0].Type != "", &hpa, hpa.Status)
	}
	for _, slice := range must(c.DiscoveryV1().EndpointSlices("").List(ctx, all)).Items {
		check(len(slice.Endpoints) > 0 && len(slice.Ports) > 0 || slice.Name == "kubernetes", &slice, slice.Endpoints)
	}
	for _, namespace := range must(c.CoreV1().Namespaces().List(ctx, all)).Items {
		check(true, &namespace, namespace.Status)
	}
	return errors.Join(faults...)
}
