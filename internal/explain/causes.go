package explain

// Cause names a kind of problem. Programs may rely on these names, and more may be added.
type Cause string

// The causes. docs/why.md lists them.
const (
	// Scheduling
	InsufficientResources Cause = "InsufficientResources"
	UntoleratedTaint      Cause = "UntoleratedTaint"
	NodeSelectorMismatch  Cause = "NodeSelectorMismatch"
	HostPortTaken         Cause = "HostPortTaken"
	SpreadConstraint      Cause = "SpreadConstraint"
	PodAffinity           Cause = "PodAffinity"
	VolumeOutOfReach      Cause = "VolumeOutOfReach"
	VolumeInUse           Cause = "VolumeInUse"
	NoNodes               Cause = "NoNodes"
	SchedulingGate        Cause = "SchedulingGate"
	NoScheduler           Cause = "NoScheduler"

	// Starting and running
	ImagePull              Cause = "ImagePull"
	MissingConfiguration   Cause = "MissingConfiguration"
	ContainerConfiguration Cause = "ContainerConfiguration"
	VolumeMount            Cause = "VolumeMount"
	NotStarting            Cause = "NotStarting"
	InitContainerStuck     Cause = "InitContainerStuck"
	OutOfMemory            Cause = "OutOfMemory"
	KilledAfterGrace       Cause = "KilledAfterGrace"
	Crash                  Cause = "Crash"
	ExitsAtOnce            Cause = "ExitsAtOnce"
	LivenessProbe          Cause = "LivenessProbe"
	StartupProbe           Cause = "StartupProbe"
	ReadinessProbe         Cause = "ReadinessProbe"
	ReadinessGate          Cause = "ReadinessGate"
	Evicted                Cause = "Evicted"
	Preempted              Cause = "Preempted"
	Rejected               Cause = "Rejected"

	// Ending
	Finalizer             Cause = "Finalizer"
	PreStopHook           Cause = "PreStopHook"
	IgnoresStopSignal     Cause = "IgnoresStopSignal"
	VolumeUnmount         Cause = "VolumeUnmount"
	DeletionUnconfirmed   Cause = "DeletionUnconfirmed"
	DisruptionBudget      Cause = "DisruptionBudget"
	APIServiceUnavailable Cause = "APIServiceUnavailable"

	// Nodes
	NodeNotReady Cause = "NodeNotReady"
	NodePressure Cause = "NodePressure"
	NodeCordoned Cause = "NodeCordoned"

	// Workloads
	Quota                Cause = "Quota"
	PodSecurity          Cause = "PodSecurity"
	WebhookUnreachable   Cause = "WebhookUnreachable"
	WebhookDenies        Cause = "WebhookDenies"
	AdmissionPolicy      Cause = "AdmissionPolicy"
	CreationRefused      Cause = "CreationRefused"
	Paused               Cause = "Paused"
	StuckOnOldRevision   Cause = "StuckOnOldRevision"
	ProgressDeadline     Cause = "ProgressDeadline"
	JobDeadline          Cause = "JobDeadline"
	JobFailed            Cause = "JobFailed"
	NoController         Cause = "NoController"
	ReportedByController Cause = "ReportedByController"

	// Claims
	MissingClaim        Cause = "MissingClaim"
	MissingStorageClass Cause = "MissingStorageClass"
	NoMatchingVolume    Cause = "NoMatchingVolume"
	Provisioning        Cause = "Provisioning"
	VolumeLost          Cause = "VolumeLost"
	MissingDeviceClass  Cause = "MissingDeviceClass"
	NoFreeDevice        Cause = "NoFreeDevice"

	// Autoscaling
	MissingTarget      Cause = "MissingTarget"
	MissingRequests    Cause = "MissingRequests"
	MetricsUnavailable Cause = "MetricsUnavailable"
	AtMaximum          Cause = "AtMaximum"
	ScaledToZero       Cause = "ScaledToZero"

	// Traffic
	MissingService         Cause = "MissingService"
	SelectorMatchesNothing Cause = "SelectorMatchesNothing"
	NoEndpoints            Cause = "NoEndpoints"
	WrongPort              Cause = "WrongPort"
	NoLoadBalancer         Cause = "NoLoadBalancer"
	MissingClass           Cause = "MissingClass"
	MissingGateway         Cause = "MissingGateway"
	RouteNotAccepted       Cause = "RouteNotAccepted"
	ReferenceNotPermitted  Cause = "ReferenceNotPermitted"
	DNS                    Cause = "DNS"
	NetworkPolicy          Cause = "NetworkPolicy"

	// Rights
	Forbidden Cause = "Forbidden"

	// The symptom is known, and what would tell its cause could not be read.
	Unknown Cause = "Unknown"
)
