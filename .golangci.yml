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
    nolintlint:
      require-explanation: true
      require-specific: true
    # Imports point one way: cli, drivers, engine, deciders, cluster and effect.
    depguard:
      rules:
        root-module:
          files: ["$all", "!**/cmd/muster-apiserver/**", "!**/test/**"]
          deny:
            - { pkg: k8s.io/kubernetes, desc: it takes minutes to build and makes the module unimportable }
        public:
          files: ["${config-path}/scheduler/*.go"]
          deny:
            - { pkg: github.com/muster-k8s/muster/internal, desc: the plugin interfaces are the bottom layer }
        values:
          list-mode: lax
          files: ["**/internal/core/cluster/**", "**/internal/core/effect/**"]
          allow: [github.com/muster-k8s/muster/internal/core/cluster]
          deny:
            - { pkg: github.com/muster-k8s/muster/internal, desc: the view and the effects depend on nothing above them }
        deciders:
          list-mode: lax
          files: ["**/internal/controller/**", "**/internal/controller/scheduling/**", "**/internal/controller/rollout/**", "**/internal/controller/simnode/**", "!**/placementtest/**", "!$test"]
          allow:
            - github.com/muster-k8s/muster/internal/core/cluster
            - github.com/muster-k8s/muster/internal/controller
            - github.com/muster-k8s/muster/internal/core/effect
            - github.com/muster-k8s/muster/internal/controller/scheduling
            - github.com/muster-k8s/muster/internal/controller/rollout
            - github.com/muster-k8s/muster/internal/core/text
          deny:
            - { pkg: github.com/muster-k8s/muster/internal, desc: deciders know nothing of the engine or a driver }
        engine:
          list-mode: lax
          files: ["**/internal/engine/**", "!$test"]
          allow:
            - github.com/muster-k8s/muster/internal/core/cluster
            - github.com/muster-k8s/muster/internal/controller$
            - github.com/muster-k8s/muster/internal/core/effect
          deny:
            - { pkg: github.com/muster-k8s/muster/internal, desc: the engine knows no driver and no particular controller }
        pure:
          files:
            ["**/internal/core/cluster/**", "**/internal/core/effect/**", "**/internal/engine/**", "**/internal/controller/**",
             "**/internal/controller/scheduling/**", "**/internal/controller/rollout/**", "**/internal/controller/simnode/**", "**/internal/driver/sim/**", "!$test"]
          deny:
            - { pkg: k8s.io/client-go, desc: only the live driver does I/O }
            - { pkg: context$, desc: only the live driver does I/O }
            - { pkg: os$, desc: only the live driver does I/O }
            - { pkg: log, desc: deciders return reasons and events }
            - { pkg: sync$, desc: one goroutine runs the engine }
        below-the-cli:
          files: ["**/internal/**", "!**/internal/cli/**"]
          deny:
            - { pkg: github.com/muster-k8s/muster/internal/cli, desc: the command line is the top layer }
    forbidigo:
      analyze-types: true
      forbid:
        - { pattern: '^(time\.(Now|Since|Until|Sleep|After|NewTimer)|v1\.(Now|NowMicro))$', msg: deciders are handed the time }
        - { pattern: '^rand\.(N|Int.*|Uint.*|Float.*|Shuffle|Perm|String)$', msg: deciders are handed a seeded source }
  exclusions:
    presets: [std-error-handling]
    rules:
      - linters: [forbidigo]
        path-except: (^|/)(internal/(cluster|effect|engine|controller|placement|rollout|simnode|sim)|scheduler)/

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/muster-k8s/muster]
