groups:
  - name: tap-feedback
    rules:
      - record: tap:estimated_snr_db:median1m
        expr: 10 * log10(histogram_quantile(0.5, sum by (le) (rate(tap_ue_estimated_snr_ratio_bucket[1m]))))

      - record: cause:tap_missed_targets:ratio1m
        expr: sum by (cause) (rate(tap_ue_missed_targets_total[1m])) / scalar(sum(rate(tap_ue_report_bits_count[1m])))

      - alert: TapFeedStalled
        expr: time() - max(tap_bs_last_report_timestamp_seconds) > 30
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: No report has reached a BS for a minute. Check the clients, and the UE's errors.

      - alert: TapLowSnr
        expr: >
          count(tap:estimated_snr_db:median1m < 5 or cause:tap_missed_targets:ratio1m{cause="noise"} > 0.2)
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: Noise limits the feedback, and more bits will not help. Lengthen the window, or relax the target.

      - alert: TapBudgetStarved
        expr: sum(cause:tap_missed_targets:ratio1m{cause="budget"}) > 0.2
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: Reports fill their budget and miss their target. Raise the budget, track, or send precoder reports.

      - alert: TapFrequentResyncs
        expr: sum(rate(tap_bs_resyncs_total[1m])) / sum(rate(tap_bs_report_bits_count[1m])) > 0.05
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: Tracking breaks for more than 5% of reports. Reports are being lost, or UEs move between replicas.

      - alert: TapAtLimit
        expr: >
          sum(rate(tap_ue_errors_total{reason="resource_exhausted"}[1m])) > 0
          or sum(rate(tap_bs_errors_total{reason="resource_exhausted"}[1m])) > 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: A service keeps refusing work at one of its limits. The refusals name the setting.

      - alert: TapCallsAbandoned
        expr: >
          sum(rate(tap_ue_errors_total{reason="abandoned"}[1m])) > 0
          or sum(rate(tap_bs_errors_total{reason="abandoned"}[1m])) > 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: Callers keep giving up before their answers come. Add workers or a replica, or lengthen the timeouts.

      - alert: TapServiceDown
        expr: >
          (up{job=~"tap-(ue|bs)"} == 0 and max_over_time(up[1h]) == 1)
          or max by (job) (up{job=~"tap-(ue|bs)"}) == 0
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: A UE or BS service does not answer.
