version: "2"
linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - errorlint
    - exhaustive
    - gocognit
    - lll
    - misspell
    - nolintlint
    - revive
    - unconvert
  settings:
    gocognit: {min-complexity: 15}
    lll: {line-length: 140}
    exhaustive:
      # Only Keelson's own enumerations. A default case does not excuse a missing one.
      ignore-enum-types: '^(k8s\.io|sigs\.k8s\.io|go\.|reflect|syscall)'
    depguard:
      rules:
        upstream:
          files: ["$all", "!**/internal/capi/upstream/*.go"]
          deny:
            - pkg: sigs.k8s.io/cluster-api/controlplane/kubeadm
              desc: it has no stability promise, so only internal/capi/upstream imports it
        pure:
          files: ["**/internal/rules/components/*.go", "**/internal/plan/*.go", "**/internal/policy/*.go", "**/internal/rules/versions/*.go", "!$test"]
          deny:
            - {pkg: context, desc: decisions do no I/O}
            - {pkg: k8s.io/client-go, desc: decisions do no I/O}
            - {pkg: sigs.k8s.io/controller-runtime, desc: decisions do no I/O}
    revive:
      rules:
        - name: exported
        - name: package-comments
        - name: context-as-argument
          arguments: [{allowTypesBefore: "*testing.T"}]
        - name: error-return
        - name: indent-error-flow
        - name: receiver-naming
        - name: var-naming
    staticcheck:
      dot-import-whitelist: [github.com/onsi/gomega]
  exclusions:
    rules:
      # A test reads best as one story, with each case on a line.
      - linters: [gocognit, lll]
        path: '_test\.go$|^test/'
      # controller-gen takes a marker only on one line.
      - linters: [lll]
        source: '^\s*// \+kubebuilder:'
      # Keelson serves the deprecated v1beta1 API and status on purpose.
      - linters: [staticcheck]
        text: "SA1019: .*(v1beta1|V1Beta1|[Dd]eprecated\\.)"
formatters:
  enable: [gofmt]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
