# A guarded namespace keeps its label, and is not deleted.
rules:
  - {apiGroups: [""], apiVersions: [v1], resources: [namespaces], operations: [UPDATE, DELETE]}
variables:
  - {name: applies, expression: "true"}
denials: []
