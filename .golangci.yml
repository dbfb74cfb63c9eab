version: "2"
linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - errorlint
    - gocritic
    - gosec
    - intrange
    - misspell
    - modernize
    - nilerr
    - noctx
    - nolintlint
    - revive
    - testifylint
    - unconvert
    - unparam
    - usestdlibvars
  settings:
    gosec:
      excludes:
        - G115 # Conversions between integer types are bounded where values come in.
        - G114 # The quickstart is as short as it can be; the shop example sets timeouts.
        - G125 # Names are escaped before they join a path, and cannot change the host.
        - G204 # Only the demo, benchmarks and tests start programs, and only their own.
        - G304 # Every file that is opened is one that the operator named.
        - G404 # Jitter and example data need no secure source.
        - G704 # Every host that is fetched is one that the operator named.
    misspell:
      ignore-rules: [cancelled, collapsers]
    nolintlint:
      require-explanation: true
      require-specific: true
    testifylint:
      disable: [require-error, float-compare]
  exclusions:
    rules:
      # Tests reach only servers and programs that they have started.
      - path: _test\.go
        linters: [gosec, noctx, bodyclose]
formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/fusebox/fusebox]
