version: "2"

run:
  timeout: 30m
  relative-path-mode: cfg

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - errorlint
    - exhaustive
    - forbidigo
    - gocritic
    - lll
    - misspell
    - nilerr
    - noctx
    - nolintlint
    - revive
    - unconvert
    - usetesting
  settings:
    exhaustive:
      default-signifies-exhaustive: true
    gocritic:
      # This forbids a call or an increment in the header of an if or a switch.
      enabled-checks: [initClause]
    lll:
      line-length: 130
    nolintlint:
      require-explanation: true
      require-specific: true
    # Outside tests, each folder of internal/ imports only itself and the folders before it in this order:
    # core, controller, engine, driver, manifest, analysis, app, cli, testing. docs/architecture.md has the picture.
    depguard:
      rules:
        root-module:
          files: ["$all", "!**/cmd/muster-apiserver/**", "!**/test/**"]
          deny:
            - { pkg: k8s.io/kubernetes, desc: it takes minutes to build and makes the module unimportable }
        plugin-api:
          files: ["${config-path}/scheduler/*.go"]
          deny:
            - { pkg: github.com/muster-k8s/muster/internal, desc: the plugin API is below every layer }
        core:
          list-mode: lax
          files: ["**/internal/core/**", "!$test"]
          allow:
            - github.com/muster-k8s/muster/internal/core
          deny:
            - { pkg: github.com/muster-k8s/muster/internal, desc: core is the first layer }
        controller:
          list-mode: lax
          files: ["**/internal/controller/**", "!$test"]
          allow:
            - github.com/muster-k8s/muster/internal/core
            - github.com/muster-k8s/muster/internal/controller
          deny:
            - { pkg: github.com/muster-k8s/muster/internal, desc: controllers know nothing of the engine or a driver }
        engine:
          list-mode: lax
          files: ["**/internal/engine/**", "!$test"]
          allow:
            - github.com/muster-k8s/muster/internal/core
            - github.com/muster-k8s/muster/internal/controller$
            - github.com/muster-k8s/muster/internal/engine
          deny:
            - { pkg: github.com/muster-k8s/muster/internal, desc: the engine knows no driver and no particular controller }
        driver:
          list-mode: lax
          files: ["**/internal/driver/**", "!$test"]
          allow:
            - github.com/muster-k8s/muster/internal/core
            - github.com/muster-k8s/muster/internal/controller
            - github.com/muster-k8s/muster/internal/engine
            - github.com/muster-k8s/muster/internal/driver
          deny:
            - { pkg: github.com/muster-k8s/muster/internal, desc: a driver imports only the layers up to itself }
        manifest:
          list-mode: lax
          files: ["**/internal/manifest/**", "!$test"]
          allow:
            - github.com/muster-k8s/muster/internal/core
            - github.com/muster-k8s/muster/internal/controller
            - github.com/muster-k8s/muster/internal/engine
            - github.com/muster-k8s/muster/internal/driver
            - github.com/muster-k8s/muster/internal/manifest
          deny:
            - { pkg: github.com/muster-k8s/muster/internal, desc: manifest imports only the layers up to itself }
        analysis:
          list-mode: lax
          files: ["**/internal/analysis/**", "!$test"]
          allow:
            - github.com/muster-k8s/muster/internal/core
            - github.com/muster-k8s/muster/internal/controller
            - github.com/muster-k8s/muster/internal/engine
            - github.com/muster-k8s/muster/internal/driver/sim
            - github.com/muster-k8s/muster/internal/manifest
            - github.com/muster-k8s/muster/internal/analysis
          deny:
            - { pkg: github.com/muster-k8s/muster/internal, desc: analysis imports only the layers up to itself and never the live driver }
        app:
          list-mode: lax
          files: ["**/internal/app/**", "!$test"]
          allow:
            - github.com/muster-k8s/muster/internal/core
            - github.com/muster-k8s/muster/internal/controller
            - github.com/muster-k8s/muster/internal/engine
            - github.com/muster-k8s/muster/internal/driver
            - github.com/muster-k8s/muster/internal/manifest
            - github.com/muster-k8s/muster/internal/analysis
            - github.com/muster-k8s/muster/internal/app
          deny:
            - { pkg: github.com/muster-k8s/muster/internal, desc: app knows nothing of the command line or of test helpers }
        cli:
          list-mode: lax
          files: ["**/internal/cli/**", "!$test"]
          allow:
            - github.com/muster-k8s/muster/internal/core
            - github.com/muster-k8s/muster/internal/controller
            - github.com/muster-k8s/muster/internal/engine
            - github.com/muster-k8s/muster/internal/driver
            - github.com/muster-k8s/muster/internal/manifest
            - github.com/muster-k8s/muster/internal/analysis
            - github.com/muster-k8s/muster/internal/app
            - github.com/muster-k8s/muster/internal/cli
          deny:
            - { pkg: github.com/muster-k8s/muster/internal, desc: only tests import internal/testing }
        testing:
          files: ["**/internal/testing/**", "!$test"]
          deny:
            - { pkg: github.com/muster-k8s/muster/mustertest, desc: the public packages are above every layer }
        unknown-layer:
          files:
            - "**/internal/**"
            - "!**/internal/core/**"
            - "!**/internal/controller/**"
            - "!**/internal/engine/**"
            - "!**/internal/driver/**"
            - "!**/internal/manifest/**"
            - "!**/internal/analysis/**"
            - "!**/internal/app/**"
            - "!**/internal/cli/**"
            - "!**/internal/testing/**"
          deny:
            - { pkg: github.com/muster-k8s/muster, desc: a new folder of internal/ needs a place in the order and a rule of its own }
        no-io:
          files: ["**/internal/core/**", "**/internal/controller/**", "**/internal/engine/**", "**/internal/driver/sim/**", "!$test"]
          deny:
            - { pkg: k8s.io/client-go, desc: these layers do no I/O }
            - { pkg: context$, desc: these layers do no I/O }
            - { pkg: os$, desc: these layers do no I/O }
            - { pkg: log, desc: controllers return reasons and events instead of logging }
        one-goroutine:
          files:
            - "**/internal/core/**"
            - "**/internal/controller/**"
            - "**/internal/engine/**"
            - "**/internal/driver/sim/**"
            - "!**/internal/controller/registry/**"
            - "!$test"
          deny:
            - { pkg: sync, desc: one goroutine runs the engine; only the registry starts others }
        offline-analysis:
          files: ["**/internal/analysis/**", "!$test"]
          deny:
            - { pkg: k8s.io/client-go/rest, desc: app/query reads the cluster and passes the result in }
            - { pkg: os$, desc: the caller opens files and passes a reader or a writer in }
    forbidigo:
      analyze-types: true
      forbid:
        - { pattern: '^(time\.(Now|Since|Until|Sleep|After|NewTimer)|v1\.(Now|NowMicro))$', msg: deciders are handed the time }
        - { pattern: '^rand\.(N|Int.*|Uint.*|Float.*|Shuffle|Perm|String)$', msg: deciders are handed a seeded source }
  exclusions:
    presets: [std-error-handling]
    rules:
      - linters: [forbidigo]
        path-except: (^|/)(internal/(core|controller|engine|driver/sim|analysis)|scheduler)/

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/muster-k8s/muster]
