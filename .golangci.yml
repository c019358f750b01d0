version: "2"

run:
  build-tags: [soak]

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - errorlint
    - gocritic
    - misspell # no locale, so British and American spellings both pass
    - nolintlint
    - revive
    - unconvert
    - unparam
  settings:
    errcheck:
      # A command that cannot print has nowhere to say so.
      exclude-functions: [fmt.Fprint, fmt.Fprintf, fmt.Fprintln]
    nolintlint:
      require-explanation: true
      require-specific: true

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [mongo-processor]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
