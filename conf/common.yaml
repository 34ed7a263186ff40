# scd makes its own output folders, so Hydra writes nothing but a sweep's multirun.yaml.
defaults:
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none
  - _self_

plugins: null

hydra:
  output_subdir: null
  run:
    dir: .
  sweep:
    subdir: .
  help:
    template: |
      ${hydra.help.header}
      Groups, chosen as group=option:

      $APP_CONFIG_GROUPS
      Keys, set as section.key=value, with their defaults. docs/configuration.md explains each.

      $CONFIG
