- id: schedpolicy-check
  name: schedpolicy check
  description: Finds mistakes and conflicts in scheduling policies, with no cluster.
  entry: schedpolicy check
  language: python
  files: \.ya?ml$
  # A chart's templates are not YAML until they are rendered.
  exclude: (^|/)templates/
  # A conflict lies between files, so they must all go to one process.
  require_serial: true
