version: "2"

run:
  build-tags: [mysql, e2e, chaos, bench]
  allow-serial-runners: true

linters:
  default: standard # errcheck, govet, ineffassign, staticcheck, unused
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - misspell
    - nolintlint
    - rowserrcheck
    - unconvert
    - usestdlibvars
  disable:
    - govet # `make lint` runs Go's own, which shares the build cache
  settings:
    errcheck:
      exclude-functions:
        - (*database/sql.Tx).Rollback
    # Imports point one way: cmd → starter, worker → workflows → activities → k8s, internal.
    # internal/cli sits beside cmd.
    depguard:
      rules:
        product:
          list-mode: lax
          files: ["!$test", "**/starter/*.go", "**/worker/*.go", "**/workflows/*.go", "**/activities/*.go"]
          deny:
            - {pkg: github.com/shardwright/shardwright/internal/cli, desc: only cmd imports the command line}
            - {pkg: github.com/shardwright/shardwright/test, desc: the product does not import test code}
        workflows:
          list-mode: lax
          files: ["!$test", "**/workflows/*.go"]
          deny:
            - &starter {pkg: github.com/shardwright/shardwright/starter, desc: imports point away from starter}
            - &worker {pkg: github.com/shardwright/shardwright/worker, desc: imports point away from worker}
        activities:
          list-mode: lax
          files: ["!$test", "**/activities/*.go"]
          deny:
            - *starter
            - *worker
            - &workflows {pkg: github.com/shardwright/shardwright/workflows, desc: imports point away from workflows}
        libraries:
          list-mode: lax
          files: ["!$test", "**/k8s/api/**", "**/k8s/objects/**", "**/internal/**", "!**/internal/cli/**"]
          deny:
            - *starter
            - *worker
            - *workflows
            - {pkg: github.com/shardwright/shardwright/activities, desc: imports point away from activities}
            - {pkg: github.com/shardwright/shardwright/internal/cli, desc: only cmd imports the command line}
        node:
          list-mode: lax
          files: ["!$test", "**/cmd/shardwright-node/**", "**/internal/agent/**", "**/internal/gateway/**"]
          deny:
            - {pkg: go.temporal.io, desc: shardwright-node must stay small and start fast}
            - {pkg: sigs.k8s.io/controller-runtime, desc: shardwright-node must stay small and start fast}
  exclusions:
    generated: strict
    presets: [std-error-handling]

formatters:
  enable: [gofmt]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
