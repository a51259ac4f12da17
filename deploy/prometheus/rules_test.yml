# promtool test rules deploy/prometheus/rules_test.yml
# Each case lists every alert that fires, so it also shows that the others stay quiet.
rule_files: [rules.yml]
evaluation_interval: 10s

tests:
  - name: a healthy link, with the scale profile not started
    interval: 10s
    input_series:
      - &reports {series: tap_ue_report_bits_count, values: 0+1000x30}
      - &decoded {series: tap_bs_report_bits_count, values: 0+1000x30}
      - &fresh {series: tap_bs_last_report_timestamp_seconds, values: 0+10x30}
      - &all_snr {series: 'tap_ue_estimated_snr_ratio_bucket{le="+Inf"}', values: 0+1000x30}
      - &under_20_db {series: 'tap_ue_estimated_snr_ratio_bucket{le="100"}', values: 0+1000x30}
      - &none_under_0_db {series: 'tap_ue_estimated_snr_ratio_bucket{le="1"}', values: 0x30}
      - {series: 'tap_ue_missed_targets_total{cause="budget"}', values: 0+50x30}
      - {series: 'tap_ue_missed_targets_total{cause="noise"}', values: 0+50x30}
      - {series: tap_bs_resyncs_total, values: 0+10x30}
      - {series: 'tap_ue_errors_total{reason="resource_exhausted"}', values: 3x30}
      - {series: 'up{job="tap-bs", instance="bs"}', values: 1x30}
      - {series: 'up{job="tap-bs", instance="bs-1"}', values: 0x30}
    promql_expr_test:
      - {expr: &firing 'group by (alertname) (ALERTS{alertstate="firing"})', eval_time: 5m, exp_samples: []}

  - name: low SNR
    interval: 10s
    input_series:
      - *reports
      - *fresh
      - *all_snr
      - *under_20_db
      - {series: 'tap_ue_estimated_snr_ratio_bucket{le="1"}', values: 0+900x30}
    promql_expr_test:
      - {expr: *firing, eval_time: 5m, exp_samples: [{labels: '{alertname="TapLowSnr"}', value: 1}]}

  - name: a target beyond what a fair SNR allows
    interval: 10s
    input_series:
      - *reports
      - *fresh
      - *all_snr
      - *under_20_db
      - *none_under_0_db
      - {series: 'tap_ue_missed_targets_total{cause="noise"}', values: 0+900x30}
    promql_expr_test:
      - {expr: *firing, eval_time: 5m, exp_samples: [{labels: '{alertname="TapLowSnr"}', value: 1}]}

  - name: a starved budget
    interval: 10s
    input_series:
      - *reports
      - *fresh
      - *all_snr
      - *under_20_db
      - *none_under_0_db
      - {series: 'tap_ue_missed_targets_total{cause="budget"}', values: 0+600x30}
    promql_expr_test:
      - {expr: *firing, eval_time: 5m, exp_samples: [{labels: '{alertname="TapBudgetStarved"}', value: 1}]}

  - name: a feed that stalls while its budget is starved
    interval: 10s
    input_series:
      - {series: tap_ue_report_bits_count, values: 0+1000x15 15000x15}
      - {series: 'tap_ue_missed_targets_total{cause="budget"}', values: 0+600x15 9000x15}
      - {series: tap_bs_last_report_timestamp_seconds, values: 0+10x15 150x15}
    promql_expr_test:
      - {expr: *firing, eval_time: 5m, exp_samples: [{labels: '{alertname="TapFeedStalled"}', value: 1}]}

  - name: a feed that never started
    interval: 10s
    input_series:
      - {series: tap_bs_last_report_timestamp_seconds, values: 0x30}
    promql_expr_test:
      - {expr: *firing, eval_time: 5m, exp_samples: [{labels: '{alertname="TapFeedStalled"}', value: 1}]}

  - name: lost reports
    interval: 10s
    input_series:
      - *decoded
      - *fresh
      - {series: tap_bs_resyncs_total, values: 0+100x30}
    promql_expr_test:
      - {expr: *firing, eval_time: 5m, exp_samples: [{labels: '{alertname="TapFrequentResyncs"}', value: 1}]}

  - name: overload
    interval: 10s
    input_series:
      - {series: 'tap_ue_errors_total{reason="resource_exhausted"}', values: 0x30}
      - {series: 'tap_bs_errors_total{reason="resource_exhausted"}', values: 0+5x30}
    promql_expr_test:
      - {expr: *firing, eval_time: 5m, exp_samples: [{labels: '{alertname="TapAtLimit"}', value: 1}]}

  - name: calls that pass their deadlines
    interval: 10s
    input_series:
      - {series: 'tap_ue_errors_total{reason="abandoned"}', values: 0+5x30}
    promql_expr_test:
      - {expr: *firing, eval_time: 5m, exp_samples: [{labels: '{alertname="TapCallsAbandoned"}', value: 1}]}

  - name: one replica of two dies
    interval: 10s
    input_series:
      - {series: 'up{job="tap-bs", instance="bs-1"}', values: 1x30}
      - {series: 'up{job="tap-bs", instance="bs-2"}', values: 1x15 0x15}
    promql_expr_test:
      - {expr: *firing, eval_time: 5m, exp_samples: [{labels: '{alertname="TapServiceDown"}', value: 1}]}

  - name: no UE ever came up
    interval: 10s
    input_series:
      - {series: 'up{job="tap-ue", instance="ue"}', values: 0x30}
    promql_expr_test:
      - {expr: *firing, eval_time: 5m, exp_samples: [{labels: '{alertname="TapServiceDown"}', value: 1}]}
