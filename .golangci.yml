version: "2"

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/proa-project/proa]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

linters:
  default: standard
  enable: [bodyclose, copyloopvar, depguard, errorlint, forbidigo, gocritic, nilerr, nolintlint, revive, unconvert, usestdlibvars]

  settings:
    staticcheck:
      # The usual ones, less those that need the control flow of every dependency and so add a third to the time.
      checks: [all, -ST1000, -ST1003, -ST1016, -ST1020, -ST1021, -ST1022, -SA4017, -SA4023, -SA5012]

    nolintlint:
      require-explanation: true
      require-specific: true

    # Time and chance are inputs. The exclusions below name the code that faces the real world.
    forbidigo:
      analyze-types: true
      forbid:
        - pattern: ^time\.(Now|Since|Until|Sleep|After|AfterFunc|Tick|NewTimer|NewTicker)$
          msg: take the time from the loop, and wait with a plan's WakeAt
        - pattern: ^(context\.With(Timeout|Deadline)(Cause)?|pause\.For)$
          msg: it runs on the wall clock
        - pattern: \.(Now|NowMicro)$
          pkg: ^k8s\.io/apimachinery/pkg/apis/meta/v1$
          msg: take the time from the loop
        - pattern: ^rand\.(N|Int\w*|Uint\w*|Float\w*|Perm|Shuffle|NormFloat64|ExpFloat64|Read|Text)$
          msg: draw from env.Rand
        - pattern: ^uuid\.New
          msg: draw from env.Rand
        - pattern: ^meta\.SetStatusCondition$
          msg: it reads the wall clock

    # Imports point one way.
    depguard:
      rules:
        product:
          files: ["!$test", "!**/bench/**", "!**/examples/**", "!**/cmd/proa-kubectl/**"]
          deny:
            - {pkg: k8s.io/kubernetes, desc: Proa is written anew}
            - {pkg: k8s.io/apiserver/pkg/server, desc: Proa has its own server}
            - {pkg: k8s.io/kubectl, desc: it slows every start}
            - {pkg: k8s.io/client-go/kubernetes, desc: it slows every start}
            - {pkg: k8s.io/client-go/applyconfigurations, desc: it slows every start}
            - {pkg: k8s.io/apimachinery/pkg/util/managedfields, desc: it reads the wall clock}
            - {pkg: k8s.io/apimachinery/pkg/util/rand, desc: it is global}
            - {pkg: k8s.io/apimachinery/pkg/util/uuid, desc: it is global}
            - {pkg: k8s.io/apimachinery/pkg/util/wait, desc: the loop owns timers}
        components:
          files:
            - "**/internal/controller/**"
            - "**/internal/scheduler/**"
            - "**/internal/simulator/**"
            - "**/internal/node/**"
            - "**/internal/network/**"
            - "**/internal/runtime/**"
            - "**/internal/loop/**"
            - "!$test"
          deny:
            - {pkg: github.com/proa-project/proa/internal/api, desc: components use client}
            - {pkg: github.com/proa-project/proa/internal/store, desc: components use client}
            - {pkg: github.com/proa-project/proa/internal/server, desc: components use client}
            - {pkg: github.com/proa-project/proa/internal/cluster, desc: components are given what they need}
            - {pkg: github.com/proa-project/proa/internal/client/local, desc: components use the interface}
            - {pkg: github.com/proa-project/proa/internal/client/remote, desc: components use the interface}
        server:
          files: ["**/internal/server/**", "!$test"]
          deny:
            - {pkg: github.com/proa-project/proa/internal/store, desc: the server goes through api}
            - {pkg: github.com/proa-project/proa/internal/client, desc: the server goes through api}
            - {pkg: github.com/proa-project/proa/internal/loop, desc: the server is not a component}
        funnel:
          files: ["**/internal/api/**", "**/internal/admission/**", "**/internal/kinds/**", "**/internal/ownership/**", "**/internal/store/**", "!$test"]
          deny:
            - {pkg: github.com/proa-project/proa/internal/server, desc: the funnel knows nothing of HTTP}
            - {pkg: github.com/proa-project/proa/internal/client, desc: clients call the funnel}
            - {pkg: github.com/proa-project/proa/internal/loop, desc: time and chance come in as values}
        foundations:
          files: ["**/internal/admission/**", "**/internal/kinds/**", "**/internal/ownership/**", "**/internal/store/**", "!$test"]
          deny:
            - {pkg: github.com/proa-project/proa/internal/api, desc: api calls these}

  exclusions:
    rules:
      - linters: [forbidigo]
        path: >-
          ^(cmd|bench|proatest|test/(real|v2)|internal/(audit|auth|encryption|envtest|overload|pause|client/remote|datadir|hostnode|inspect|ui|join|nodeapi|network/(dns|router/engine)|node/(csi|deviceplugin|endpoint|plugins|probe)|process|server|store/etcd|testetcd|testhost|runtime/(cgroup|cri|image|logs|meter|oci|supervisor)))/|^internal/loop/(real|loop|attendant)\.go$
      # Tests may set deadlines and draw numbers, but never sleep.
      - linters: [forbidigo]
        path: _test\.go$
        text: use of `(context\.|time\.(Now|Since|After)`|metav1\.|rand\.)
