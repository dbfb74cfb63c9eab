# Example Prometheus rules for a turbine's or a dashboard's /metrics. Turbines that share a fleet
# each report the whole of it, so these take the maximum and not the sum.
groups:
  - name: fusebox
    rules:
      - alert: CircuitOpen
        expr: max by (cluster, command) (fusebox_cluster_command_open_hosts) > 0
        for: 1m
        annotations:
          summary: "{{ $labels.command }} is open on {{ $value }} hosts of {{ $labels.cluster }}"
      - alert: ManyErrors
        expr: >-
          max by (cluster, command) (fusebox_cluster_command_error_ratio) > 0.1
          and max by (cluster, command) (fusebox_cluster_command_calls_per_second) > 1
        for: 5m
        annotations:
          summary: "{{ $value | humanizePercentage }} of {{ $labels.command }} calls fail in {{ $labels.cluster }}"
      - alert: HostsNotReporting
        expr: max by (cluster) (fusebox_cluster_missing_hosts) > 0 or max by (cluster) (fusebox_cluster_partial) > 0
        for: 5m
        annotations:
          summary: "The figures for {{ $labels.cluster }} leave out some hosts"
      - alert: ProviderFailing
        expr: fusebox_provider_up == 0
        for: 5m
        annotations:
          summary: "The list of targets from {{ $labels.provider }} is out of date"
      - alert: BrokenEvents
        expr: rate(fusebox_events_dropped_total[5m]) > 0
        for: 15m
        annotations:
          summary: "A source sends events that cannot be read; the instances route names it"
