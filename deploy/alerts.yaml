# Prometheus rules for a job named "mammonode" that scrapes the console's /metrics.
groups:
  - name: mammonode
    rules:
      - alert: MammonodeDown
        expr: up{job="mammonode"} == 0 or mammonode_ready == 0
        for: 5m
        annotations: {summary: "The node or its workers do not answer. Run `check`."}
      - alert: MammonodeBacklog
        expr: mammonode_backlog_age_seconds > 900
        annotations: {summary: "A study has waited 15 minutes for analysis."}
      - alert: MammonodeUndelivered
        expr: mammonode_undelivered_age_seconds > 3600
        annotations: {summary: "A result has waited an hour for delivery. Run `studies --undelivered`."}
      - alert: MammonodeDiskLow
        expr: mammonode_disk_free_bytes / mammonode_disk_total_bytes < 0.1
        for: 10m
        annotations: {summary: "Less than a tenth of the data volume is free."}
      - alert: MammonodeSilentModality
        # Four days bridge a long weekend. After 30 days the sender is taken to be retired.
        expr: (time() - mammonode_last_image_timestamp_seconds) > 4 * 86400 < 30 * 86400
        annotations: {summary: "{{ $labels.sender }} has sent no image for four days."}
      - alert: MammonodeModelsDiffer
        expr: mammonode_models_differ == 1
        for: 30m
        annotations: {summary: "Workers run different models."}
      # The node makes these three tests itself; see docs/quality.md. Looking back an hour bridges a restart, and keeps
      # a rate that hovers at the limit from firing again and again.
      - alert: MammonodeDeviceOffBaseline
        expr: max_over_time(mammonode_quality_alert{reason="baseline"}[1h]) == 1
        annotations: {summary: "{{ $labels.device }} has left its baseline ({{ $labels.measure }}). See the quality page."}
      - alert: MammonodeDeviceOffTarget
        expr: max_over_time(mammonode_quality_alert{reason="target"}[1h]) == 1
        annotations: {summary: "{{ $labels.device }} is outside the site's target ({{ $labels.measure }}). See the quality page."}
      - alert: MammonodeStudiesFailing
        expr: max_over_time(mammonode_quality_alert{reason="run"}[1h]) == 1
        annotations: {summary: "Studies from {{ or $labels.device \"several devices\" }} fail one after another. Run `studies --state failed`."}
      - alert: MammonodeQualityNotCounted
        expr: up{job="mammonode"} == 1 unless on (job, instance) time() - mammonode_quality_timestamp_seconds < 900
        for: 30m
        annotations: {summary: "The quality figures are out of date, so their alerts cannot fire. See the node's log."}
