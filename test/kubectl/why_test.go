package kubectl

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"
	"github.com/spf13/pflag"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	kubeconfig "k8s.io/client-go/tools/clientcmd/api"

	"github.com/proa-project/proa"
	"github.com/proa-project/proa/internal/explain"
	"github.com/proa-project/proa/internal/inspect"
	"github.com/proa-project/proa/internal/simulator"
	"github.com/proa-project/proa/proatest"
)

// TestWhy breaks clusters on the virtual clock, asks why, and runs the fix as it is printed. See ../README.md.
func TestWhy(t *testing.T) {
	commands := map[string]func(*testscript.TestScript, bool, []string){}
	for name, command := range map[string]func(*patient, []string) error{
		"cluster": (*patient).start, "run": (*patient).run, "apply": (*patient).apply, "advance": (*patient).advance, "deny": (*patient).deny,
		"pause": (*patient).pause, "why": (*patient).why, "fix": (*patient).fix,
	} {
		commands[name] = func(ts *testscript.TestScript, negated bool, args []string) {
			p := ts.Value("patient").(*patient)
			p.TestScript = ts
			switch err := command(p, args); {
			case !negated:
				ts.Check(err)
			case err == nil:
				ts.Fatalf("no error")
			default:
				_, _ = fmt.Fprintln(ts.Stderr(), err)
			}
		}
	}
	testscript.Run(t, testscript.Params{
		Dir: "testdata/why", Cmds: commands, ContinueOnError: os.Getenv("ALL") != "",
		Setup: func(env *testscript.Env) error {
			env.Values["patient"] = &patient{t: t}
			env.Setenv("PATH", bin+string(os.PathListSeparator)+os.Getenv("PATH"))
			env.Setenv("HOME", env.WorkDir)
			env.Setenv("KUBECONFIG", filepath.Join(env.WorkDir, "kubeconfig"))
			return nil
		},
	})
}

// patient is a script's current cluster, and the last that was asked about it.
type patient struct {
	*testscript.TestScript
	t       *testing.T
	cluster *proatest.Cluster
	query   explain.Query
	caller  string
	report  *explain.Report
}

func (*patient) Helper()              {}
func (*patient) Failed() bool         { return false }
func (p *patient) Cleanup(end func()) { p.Defer(end) }

func (p *patient) start(args []string) error {
	var groups []proa.NodeGroup
	for _, text := range args {
		group, err := simulator.ParseGroup(text)
		if err != nil {
			return err
		}
		groups = append(groups, proa.NodeGroup(group))
	}
	p.cluster = proatest.New(p, proatest.Frozen(time.Now()), proatest.Nodes(groups...))
	config := p.cluster.RESTConfig()
	return clientcmd.WriteToFile(kubeconfig.Config{
		Clusters:  map[string]*kubeconfig.Cluster{"": {Server: config.Host, CertificateAuthorityData: config.CAData}},
		AuthInfos: map[string]*kubeconfig.AuthInfo{"": {ClientCertificateData: config.CertData, ClientKeyData: config.KeyData}},
		Contexts:  map[string]*kubeconfig.Context{"test": {}}, CurrentContext: "test",
	}, p.Getenv("KUBECONFIG"))
}

func (p *patient) apply(args []string) error {
	for _, arg := range args {
		if strings.HasPrefix(arg, "{") {
			p.cluster.Apply(arg)
		} else {
			p.cluster.ApplyFiles(p.MkAbs(arg))
		}
	}
	return nil
}

func (p *patient) advance(args []string) error {
	span, err := time.ParseDuration(args[0])
	p.cluster.Advance(span)
	return err
}

func (p *patient) pause(args []string) error { p.cluster.Pause(args[0]); return nil }

// deny answers for a Service as a webhook that refuses all.
func (p *patient) deny(args []string) error {
	p.cluster.Serve(args[0], denying(args[1]))
	return nil
}

func (p *patient) ask() (err error) {
	p.cluster.Settle()
	config := p.cluster.RESTConfig()
	config.Impersonate = rest.ImpersonationConfig{UserName: p.caller}
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return harmless{next} })
	source, err := inspect.Connect(config)
	if err == nil {
		p.report, err = p.query.Answer(p.t.Context(), source, p.cluster.Clock().Now())
	}
	if err == nil {
		_, err = io.WriteString(p.Stdout(), p.report.Text(false))
	}
	return err
}

// harmless fails a request that could change the cluster, or bring the values of a Secret.
type harmless struct{ http.RoundTripper }

func (h harmless) RoundTrip(r *http.Request) (*http.Response, error) {
	writes := r.Method != http.MethodGet && !r.URL.Query().Has("dryRun") && !strings.HasSuffix(r.URL.Path, "reviews")
	if writes || strings.Contains(r.URL.Path, "/secrets") && !strings.Contains(r.Header.Get("Accept"), "PartialObjectMetadata") {
		return nil, errors.New("that is not harmless")
	}
	return h.RoundTripper.RoundTrip(r)
}

// why takes each problem that is expected, as CAUSE@ROOT with commas between or as "none", and then the command's arguments.
func (p *patient) why(args []string) error {
	p.query = explain.Query{}
	flags := pflag.NewFlagSet("why", pflag.ContinueOnError)
	flags.StringVarP(&p.query.Namespace, "namespace", "n", "default", "")
	flags.BoolVarP(&p.query.Everywhere, "all-namespaces", "A", false, "")
	flags.StringVar(&p.query.From, "from", "", "")
	flags.StringVar(&p.query.To, "to", "", "")
	flags.StringVar(&p.query.User, "as", "", "")
	flags.StringVar(&p.caller, "caller", "", "")
	if err := flags.Parse(args[1:]); err != nil {
		return err
	}
	p.query.Args = flags.Args()
	if err := p.ask(); err != nil {
		return err
	}
	var got []string
	for _, problem := range p.report.Problems {
		got = append(got, fmt.Sprint(problem.Cause, "@", problem.Chain[len(problem.Chain)-1].Ref))
	}
	if !slices.EqualFunc(strings.Split(args[0], ","), strings.Split(cmp.Or(strings.Join(got, ","), "none"), ","), func(want, got string) bool {
		return must(filepath.Match(want, got))
	}) {
		p.Fatalf("got %v\n%s", got, p.report.Text(false))
	}
	return nil
}

// fix runs the first problem's first fix, or that of a number, with its blanks filled in as NAME=VALUE.
// Once every back-off is over, the answer must be that all is well or gone, and the cluster must bear that out.
func (p *patient) fix(args []string) error {
	choice, blanks := 1, []string{}
	for _, arg := range args {
		if name, value, is := strings.Cut(arg, "="); is {
			blanks = append(blanks, "<"+name+">", value)
		} else {
			choice = must(strconv.Atoi(arg))
		}
	}
	if len(p.report.Problems) == 0 || len(p.report.Problems[0].Fixes) < choice {
		return errors.New("there is no such fix")
	}
	fix := p.report.Problems[0].Fixes[choice-1]
	if fix.Script == "" || len(fix.Blanks) != len(blanks)/2 {
		return fmt.Errorf("the fix has the blanks %v, and the script %q", fix.Blanks, fix.Script)
	}
	if err := p.Exec("timeout", "60", "sh", "-ec", strings.NewReplacer(blanks...).Replace(fix.Script)); err != nil {
		return err
	}
	p.cluster.Advance(20 * time.Minute)
	if err := p.ask(); err != nil && !strings.HasPrefix(err.Error(), "there is no") {
		return err
	} else if err == nil && len(p.report.Problems) > 0 {
		return fmt.Errorf("the fix has not helped:\n%s", p.report.Text(false))
	}
	return p.wellness()
}
