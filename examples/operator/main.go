// Operator is a small operator on controller-runtime, with nothing in it that is particular
// to Proa. Each Site gets a Deployment, and an entry in its namespace's directory.
package main

import (
	"log"
	"log/slog"

	"github.com/go-logr/logr"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	ctrl "sigs.k8s.io/controller-runtime"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/webhook"
)

const leaseName = "site-operator"

func main() {
	ctrl.SetLogger(logr.FromSlogHandler(slog.Default().Handler()))
	manager, err := newManager(ctrl.GetConfigOrDie(), webhook.Options{})
	if err == nil {
		err = manager.Start(ctrl.SetupSignalHandler())
	}
	if err != nil {
		log.Fatal(err)
	}
}

func newScheme() *runtime.Scheme {
	scheme := runtime.NewScheme()
	scheme.AddKnownTypes(groupVersion, &Site{}, &SiteList{})
	metav1.AddToGroupVersion(scheme, groupVersion)
	utilruntime.Must(clientgoscheme.AddToScheme(scheme))
	return scheme
}

func newManager(config *rest.Config, webhooks webhook.Options) (ctrl.Manager, error) {
	options := ctrl.Options{
		Scheme:                        newScheme(),
		WebhookServer:                 webhook.NewServer(webhooks),
		Metrics:                       metricsserver.Options{BindAddress: "0"},
		LeaderElection:                true,
		LeaderElectionID:              leaseName,
		LeaderElectionNamespace:       metav1.NamespaceDefault,
		LeaderElectionReleaseOnCancel: true,
	}
	options.Controller.SkipNameValidation = new(true) // a test runs two in one process
	manager, err := ctrl.NewManager(config, options)
	if err != nil {
		return nil, err
	}
	return manager, setUp(manager)
}

func setUp(manager ctrl.Manager) error {
	if err := addWebhooks(manager); err != nil {
		return err
	}
	return addController(manager)
}
