version: "2"

run:
  tests: true

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - errorlint
    - forbidigo
    - lll
    - misspell
    - nilerr
    - revive
    - unconvert
    - unparam
  settings:
    forbidigo:
      forbid:
        - pattern: ^synctest\.Test$
          msg: use faketime.Test, without which the race detector can crash
    lll:
      line-length: 130
      tab-width: 4
    revive:
      rules:
        - name: exported
          arguments: [disableStutteringCheck]
        - name: package-comments
  exclusions:
    presets:
      - std-error-handling # unchecked Close, Flush and printing

formatters:
  enable:
    - gofmt
    - goimports
  settings:
    goimports:
      local-prefixes: [github.com/lubdub-go/lubdub]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
