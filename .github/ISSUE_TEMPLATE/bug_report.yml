name: Bug report
description: Something was refused that should work, or got through that should not.
labels: [bug]
body:
  - type: textarea
    id: command
    attributes:
      label: The command, and all that it printed
      description: If an agent ran it, name the agent and its version too.
      render: console
    validations:
      required: true
  - type: textarea
    id: expected
    attributes:
      label: What you expected
      description: Does the same command work without Hedgerow?
    validations:
      required: true
  - type: textarea
    id: doctor
    attributes:
      label: The output of `hedgerow doctor --json`
      description: >-
        Run it in the same folder and the same kind of terminal. It shows the build of your system,
        the forms of launching that Hedgerow chose, and how each probe and tool fared. It holds no
        passwords, no variables and no contents of your files, but it may name some of your folders.
      render: json
    validations:
      required: true
