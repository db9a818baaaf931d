"""From the command line and YAML files to a plan: the list of fully resolved cases."""
