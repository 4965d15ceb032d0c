# Flink in plain Deployments and Jobs. templates/_guard.tpl has the variables that all guards share.
rules:
  - {apiGroups: [apps], apiVersions: [v1], resources: [deployments], operations: [CREATE, UPDATE, DELETE]}
  - {apiGroups: [batch], apiVersions: [v1], resources: [jobs], operations: [CREATE, UPDATE, DELETE]}
variables:
  - name: lastWords
    expression: >-
      variables.last.spec.template.spec.containers
      .map(it, (it.?command.orValue([]) + it.?args.orValue([])).map(word, string(word)).join(' ')).join(' ')
  - name: nextWords
    expression: >-
      variables.next.spec.template.spec.containers
      .map(it, (it.?command.orValue([]) + it.?args.orValue([])).map(word, string(word)).join(' ')).join(' ')
  - name: isJobManager
    expression: variables.lastWords.matches(r'(^|[\s/])(standalone-job|(kubernetes-)?jobmanager)(\.sh)?(\s|$)')
  - name: isTaskManager
    expression: variables.lastWords.matches(r'(^|[\s/])(kubernetes-)?taskmanager(\.sh)?(\s|$)')
  - name: applies
    expression: variables.labelled || variables.wasLabelled || variables.isJobManager || variables.isTaskManager
denials:
  - if: >-
      variables.creates && variables.nextWords.matches(r'--allowNonRestoredState|ignore-unclaimed-state=true')
    say: Ignoring unclaimed state drops it in silence. Name what may go in `dropState` of a FlinkJobUpgrade.
  - if: variables.updates && variables.next.spec.template != variables.last.spec.template
    say: >-
      A new pod template restarts the job without a savepoint. Put the change in `to` of a FlinkJobUpgrade:
      kubectl savegate upgrade NAME --image IMAGE.
  - if: >-
      variables.updates && !variables.isTaskManager
      && ['replicas', 'suspend', 'parallelism', 'activeDeadlineSeconds'].exists(field,
      variables.next.spec[?field].orValue(null) != variables.last.spec[?field].orValue(null))
    say: To stop or start a JobManager can rewind its job. Use `suspend` or `restoreFrom` in a FlinkJobUpgrade.
  - if: >-
      variables.next.metadata.?ownerReferences.orValue([]) != variables.last.metadata.?ownerReferences.orValue([])
      || ['savegate.dev/memory', 'savegate.dev/job-manager'].exists(key,
      variables.next.metadata.?annotations[?key].orValue('') != variables.last.metadata.?annotations[?key].orValue(''))
    say: Its owners and Savegate's annotations decide what runs next. Leave them, and use a FlinkJobUpgrade.
