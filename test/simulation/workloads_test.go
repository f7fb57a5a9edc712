package simulation

import (
	"fmt"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	resourcev1 "k8s.io/api/resource/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/proa-project/proa/internal/object"
	"github.com/proa-project/proa/internal/simulator"
)

const (
	deviceDriver = "gpu.example.com"
	// Claims of these classes get static volumes: at once, or when their first Pod is placed.
	promptClass, lateClass = "prompt", "late"
)

var namespaces = []string{"red", "blue"}

// workload is a set of objects that a user creates together.
type workload struct {
	*run
	namespace, name string
	// needs come before main, which makes the Pods.
	needs []object.Object
	main  object.Object
}

// plan picks a few small nodes, and more for them to do than they have room for.
func (r *run) plan() {
	group := simulator.Group{
		Count: r.between(3, 6), Zones: pick(r, nil, []string{"a", "b"}), Devices: []string{deviceDriver + ":1"},
		Capacity: corev1.ResourceList{corev1.ResourceCPU: cpu(pick(r, 1000, 1500, 2000)), corev1.ResourcePods: amount(pick(r, 3, 4, 110))},
	}
	r.nodes = must(simulator.Nodes([]simulator.Group{group}))
	for i := range r.between(2, 5) {
		w := &workload{run: r, namespace: pick(r, namespaces[0], pick(r, namespaces...)), name: fmt.Sprint("app", i)}
		w.main = pick(r, w.deployment, w.deployment, w.deployment, w.statefulSet, w.statefulSet, w.daemonSet, w.job, w.job, w.cronJob)()
		r.workloads = append(r.workloads, w)
	}
}

// furnish makes what an administrator would.
func (r *run) furnish() {
	objects := []object.Object{
		&schedulingv1.PriorityClass{ObjectMeta: metav1.ObjectMeta{Name: "high"}, Value: 100},
		&schedulingv1.PriorityClass{ObjectMeta: metav1.ObjectMeta{Name: "highest"}, Value: 200},
	}
	for _, node := range r.nodes {
		objects = append(objects, node)
	}
	for i, class := range []string{promptClass, lateClass} {
		mode := []storagev1.VolumeBindingMode{storagev1.VolumeBindingImmediate, storagev1.VolumeBindingWaitForFirstConsumer}[i]
		objects = append(objects, &storagev1.StorageClass{ObjectMeta: metav1.ObjectMeta{Name: class}, Provisioner: "kubernetes.io/no-provisioner", VolumeBindingMode: &mode})
		for n := range 2 {
			objects = append(objects, &corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint(class, "-", n)}, Spec: corev1.PersistentVolumeSpec{
				StorageClassName: class, Capacity: gibibyte(), AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
				PersistentVolumeSource: corev1.PersistentVolumeSource{NFS: &corev1.NFSVolumeSource{Server: "files.example.com", Path: "/" + class + strconv.Itoa(n)}},
			}})
		}
	}
	for _, obj := range objects {
		if err := r.create(obj); err != nil {
			r.fail("starts", "%v", err)
		}
	}
}

// deploy creates whatever of a workload is missing.
func (r *run) deploy(w *workload) {
	r.supply(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: w.namespace}})
	for _, obj := range w.needs {
		r.supply(obj)
	}
	r.supply(w.main)
}

func (r *run) supply(obj object.Object) {
	if r.current(obj) != nil {
		return
	}
	// Only a Service can be invalid through no fault of its own, by asking for what is taken.
	if _, service := obj.(*corev1.Service); apierrors.IsInvalid(r.create(obj)) && !service {
		panic(nameOf(obj) + " is invalid")
	}
}

func cpu(milli int) resource.Quantity {
	return *resource.NewMilliQuantity(int64(milli), resource.DecimalSI)
}

func amount(n int) resource.Quantity { return *resource.NewQuantity(int64(n), resource.DecimalSI) }

func gibibyte() corev1.ResourceList {
	return corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")}
}

func (w *workload) meta() metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: w.namespace, Name: w.name}
}

func (w *workload) labels() map[string]string { return map[string]string{"app": w.name} }

func (w *workload) selector() *metav1.LabelSelector {
	return &metav1.LabelSelector{MatchLabels: w.labels()}
}

// template may ask for one scarce thing besides room, if it is greedy.
func (w *workload) template(greedy bool) corev1.PodTemplateSpec {
	r := w.run
	t := corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Labels: w.labels(), Annotations: map[string]string{
			versionAnnotation: "0", "sim.proa/ready-after": pick(r, "0s", "2s", "7s"), "sim.proa/stop-after": pick(r, "0s", "3s", "never"),
		}},
		Spec: corev1.PodSpec{
			PriorityClassName: pick(r, "", "", "high", "highest"), TerminationGracePeriodSeconds: new(int64(10)), AutomountServiceAccountToken: new(false),
			Containers: []corev1.Container{{
				Name: "app", Image: "app:1",
				Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceCPU: cpu(pick(r, 100, 400, 500, 900))}},
			}},
		},
	}
	// The usual five minutes on a lost node are seldom over before it is back.
	t.Spec.Tolerations = []corev1.Toleration{{
		Key: corev1.TaintNodeUnreachable, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoExecute, TolerationSeconds: new(pick[int64](r, 5, 300)),
	}}
	if greedy {
		pick(r, w.addHostPort, w.addVolume, w.addDevice)(&t.Spec)
	}
	return t
}

func (w *workload) addHostPort(pod *corev1.PodSpec) {
	pod.Containers[0].Ports = []corev1.ContainerPort{{ContainerPort: 80, HostPort: 8080}}
}

func (w *workload) claimSpec() corev1.PersistentVolumeClaimSpec {
	class, mode := pick(w.run, "standard", "standard", promptClass, lateClass), corev1.ReadWriteOnce
	if class == "standard" && w.chance(0.5) {
		mode = corev1.ReadWriteOncePod
	}
	return corev1.PersistentVolumeClaimSpec{
		StorageClassName: &class, AccessModes: []corev1.PersistentVolumeAccessMode{mode}, Resources: corev1.VolumeResourceRequirements{Requests: gibibyte()},
	}
}

func (w *workload) addVolume(pod *corev1.PodSpec) {
	volume := corev1.Volume{Name: "data"}
	if w.chance(0.2) {
		volume.Ephemeral = &corev1.EphemeralVolumeSource{VolumeClaimTemplate: &corev1.PersistentVolumeClaimTemplate{Spec: w.claimSpec()}}
	} else {
		volume.PersistentVolumeClaim = &corev1.PersistentVolumeClaimVolumeSource{ClaimName: w.name}
		w.needs = append(w.needs, &corev1.PersistentVolumeClaim{ObjectMeta: w.meta(), Spec: w.claimSpec()})
	}
	pod.Volumes, pod.Containers[0].VolumeMounts = []corev1.Volume{volume}, []corev1.VolumeMount{{Name: "data", MountPath: "/data"}}
}

func (w *workload) addDevice(pod *corev1.PodSpec) {
	spec := resourcev1.ResourceClaimSpec{Devices: resourcev1.DeviceClaim{Requests: []resourcev1.DeviceRequest{
		{Name: "gpu", Exactly: &resourcev1.ExactDeviceRequest{DeviceClassName: deviceDriver}},
	}}}
	claim := corev1.PodResourceClaim{Name: "gpu"}
	if w.chance(0.3) {
		claim.ResourceClaimName = &w.name
		w.needs = append(w.needs, &resourcev1.ResourceClaim{ObjectMeta: w.meta(), Spec: spec})
	} else {
		claim.ResourceClaimTemplateName = &w.name
		w.needs = append(w.needs, &resourcev1.ResourceClaimTemplate{ObjectMeta: w.meta(), Spec: resourcev1.ResourceClaimTemplateSpec{Spec: spec}})
	}
	pod.ResourceClaims, pod.Containers[0].Resources.Claims = []corev1.PodResourceClaim{claim}, []corev1.ResourceClaim{{Name: "gpu"}}
}

// serve may give a workload a Service and a budget.
func (w *workload) serve() {
	if w.chance(0.4) {
		w.needs = append(w.needs, w.service(w.meta(), w.labels()))
	}
	budget := &policyv1.PodDisruptionBudget{ObjectMeta: w.meta(), Spec: policyv1.PodDisruptionBudgetSpec{Selector: w.selector()}}
	if w.chance(0.5) {
		budget.Spec.MaxUnavailable = new(intstr.FromInt32(1))
	} else {
		budget.Spec.MinAvailable = new(intstr.FromInt(w.between(1, 2)))
	}
	if w.chance(0.6) {
		w.needs = append(w.needs, budget)
	}
}

func (r *run) service(meta metav1.ObjectMeta, selector map[string]string) *corev1.Service {
	spec := corev1.ServiceSpec{
		Type:     pick(r, corev1.ServiceTypeClusterIP, corev1.ServiceTypeNodePort, corev1.ServiceTypeLoadBalancer, corev1.ServiceTypeLoadBalancer),
		Selector: selector, ClusterIP: pick(r, "", "", "10.96.0.5"), Ports: []corev1.ServicePort{{Port: 80}},
	}
	if spec.Type != corev1.ServiceTypeClusterIP {
		spec.Ports[0].NodePort = pick[int32](r, 0, 30001, 30002)
	}
	return &corev1.Service{ObjectMeta: meta, Spec: spec}
}

func (w *workload) deployment() object.Object {
	r := w.run
	rolling := func(surge, unavailable string) appsv1.DeploymentStrategy {
		return appsv1.DeploymentStrategy{RollingUpdate: &appsv1.RollingUpdateDeployment{MaxSurge: new(intstr.Parse(surge)), MaxUnavailable: new(intstr.Parse(unavailable))}}
	}
	w.serve()
	return &appsv1.Deployment{ObjectMeta: w.meta(), Spec: appsv1.DeploymentSpec{
		Replicas: new(int32(r.between(1, 4))), Selector: w.selector(), Template: w.template(r.chance(0.4)),
		MinReadySeconds: pick[int32](r, 0, 0, 3), RevisionHistoryLimit: new(pick[int32](r, 0, 10)),
		Strategy: pick(r, rolling("1", "0"), rolling("0", "1"), rolling("25%", "25%"), rolling("2", "1"), appsv1.DeploymentStrategy{Type: appsv1.RecreateDeploymentStrategyType}),
	}}
}

func (w *workload) statefulSet() object.Object {
	r := w.run
	retention := func() appsv1.PersistentVolumeClaimRetentionPolicyType {
		return pick(r, appsv1.RetainPersistentVolumeClaimRetentionPolicyType, appsv1.DeletePersistentVolumeClaimRetentionPolicyType)
	}
	w.serve()
	set := &appsv1.StatefulSet{ObjectMeta: w.meta(), Spec: appsv1.StatefulSetSpec{
		Replicas: new(int32(r.between(1, 3))), Selector: w.selector(), Template: w.template(false),
		PodManagementPolicy:                  pick(r, appsv1.OrderedReadyPodManagement, appsv1.ParallelPodManagement),
		PersistentVolumeClaimRetentionPolicy: &appsv1.StatefulSetPersistentVolumeClaimRetentionPolicy{WhenDeleted: retention(), WhenScaled: retention()},
	}}
	if r.chance(0.8) {
		set.Spec.VolumeClaimTemplates = []corev1.PersistentVolumeClaim{{ObjectMeta: metav1.ObjectMeta{Name: "data"}, Spec: w.claimSpec()}}
		set.Spec.Template.Spec.Containers[0].VolumeMounts = []corev1.VolumeMount{{Name: "data", MountPath: "/data"}}
	}
	return set
}

func (w *workload) daemonSet() object.Object {
	set := &appsv1.DaemonSet{ObjectMeta: w.meta(), Spec: appsv1.DaemonSetSpec{Selector: w.selector(), Template: w.template(false)}}
	if w.chance(0.4) {
		set.Spec.UpdateStrategy.RollingUpdate = &appsv1.RollingUpdateDaemonSet{MaxSurge: new(intstr.FromInt32(1)), MaxUnavailable: new(intstr.FromInt32(0))}
	} else if w.chance(0.5) {
		w.addHostPort(&set.Spec.Template.Spec)
	}
	return set
}

func (w *workload) jobSpec(most int) batchv1.JobSpec {
	r := w.run
	spec := batchv1.JobSpec{
		Completions: new(int32(r.between(1, most))), Parallelism: new(int32(r.between(1, 3))), BackoffLimit: new(pick[int32](r, 1, 3)),
		CompletionMode:       new(pick(r, batchv1.NonIndexedCompletion, batchv1.IndexedCompletion)),
		PodReplacementPolicy: new(pick(r, batchv1.TerminatingOrFailed, batchv1.Failed)), Template: w.template(r.chance(0.4)),
	}
	spec.Template.Spec.RestartPolicy = pick(r, corev1.RestartPolicyNever, corev1.RestartPolicyNever, corev1.RestartPolicyOnFailure)
	spec.Template.Annotations["sim.proa/run-for"] = pick(r, "2s", "15s", "70s")
	spec.Template.Annotations["sim.proa/exit-code"] = pick(r, "0", "0", "0", "1")
	return spec
}

func (w *workload) job() object.Object {
	job := &batchv1.Job{ObjectMeta: w.meta(), Spec: w.jobSpec(4)}
	job.Spec.TTLSecondsAfterFinished = pick(w.run, nil, nil, new(int32(20)))
	return job
}

func (w *workload) cronJob() object.Object {
	return &batchv1.CronJob{ObjectMeta: w.meta(), Spec: batchv1.CronJobSpec{
		Schedule: "* * * * *", ConcurrencyPolicy: pick(w.run, batchv1.AllowConcurrent, batchv1.ForbidConcurrent, batchv1.ReplaceConcurrent),
		SuccessfulJobsHistoryLimit: new(pick[int32](w.run, 0, 1)), JobTemplate: batchv1.JobTemplateSpec{Spec: w.jobSpec(2)},
	}}
}

func (r *run) quota(namespace string) *corev1.ResourceQuota {
	return &corev1.ResourceQuota{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "limits"}, Spec: corev1.ResourceQuotaSpec{Hard: corev1.ResourceList{
		corev1.ResourcePods: amount(r.between(2, 8)), corev1.ResourceRequestsCPU: cpu(pick(r, 1500, 3000, 9000)),
		corev1.ResourceServices: amount(r.between(1, 3)), corev1.ResourcePersistentVolumeClaims: amount(r.between(2, 6)),
		corev1.ResourceSecrets: amount(1),
	}}}
}
