# Run with: promtool test rules alerts_test.yaml
rule_files: [alerts.yaml]
evaluation_interval: 1m

tests:
  - interval: 1m
    input_series:
      - {series: 'sluice_requests_total{instance="bad", class="5xx"}', values: '0+10x40'}
      - {series: 'sluice_requests_total{instance="good", class="5xx"}', values: '0+1x40'}
      - {series: 'sluice_requests_total{instance="bad", class="2xx"}', values: '0+90x40'}
      - {series: 'sluice_requests_total{instance="good", class="2xx"}', values: '0+99x40'}
    alert_rule_test:
      - eval_time: 30m
        alertname: SluiceServerErrors
        exp_alerts:
          - exp_labels: {severity: critical, instance: bad}
            exp_annotations: {summary: "More than 5% of requests fail."}

  - interval: 1m
    input_series:
      - {series: 'sluice_request_duration_seconds_bucket{instance="bad", le="1"}', values: '0+90x40'}
      - {series: 'sluice_request_duration_seconds_bucket{instance="good", le="1"}', values: '0+100x40'}
      - {series: 'sluice_request_duration_seconds_bucket{instance="bad", le="2.5"}', values: '0+100x40'}
      - {series: 'sluice_request_duration_seconds_bucket{instance="good", le="2.5"}', values: '0+100x40'}
      - {series: 'sluice_request_duration_seconds_bucket{instance="bad", le="+Inf"}', values: '0+100x40'}
      - {series: 'sluice_request_duration_seconds_bucket{instance="good", le="+Inf"}', values: '0+100x40'}
    alert_rule_test:
      - eval_time: 30m
        alertname: SluiceSlowRequests
        exp_alerts:
          - exp_labels: {severity: warning, instance: bad}
            exp_annotations: {summary: "More than 1% of requests take over a second."}

  - interval: 1m
    input_series:
      - {series: 'sluice_rate_limited_requests_total{instance="bad"}', values: '0+50x40'}
      - {series: 'sluice_rate_limited_requests_total{instance="good"}', values: '0+5x40'}
      - {series: 'sluice_requests_total{instance="bad", class="4xx"}', values: '0+100x40'}
      - {series: 'sluice_requests_total{instance="good", class="4xx"}', values: '0+100x40'}
    alert_rule_test:
      - eval_time: 30m
        alertname: SluiceManyRefusals
        exp_alerts:
          - exp_labels: {severity: warning, instance: bad}
            exp_annotations: {summary: "Rate limits refuse more than a quarter of requests."}

  - interval: 1m
    input_series:
      - {series: 'sluice_redis_failures_total{instance="bad", redis="main"}', values: '0+50x40'}
      - {series: 'sluice_redis_failures_total{instance="good", redis="main"}', values: '3+0x40'}
      - {series: 'sluice_redis_calls_total{instance="bad", redis="main"}', values: '0+100x40'}
      - {series: 'sluice_redis_calls_total{instance="good", redis="main"}', values: '0+100x40'}
    alert_rule_test:
      - eval_time: 30m
        alertname: SluiceRedisFailing
        exp_alerts:
          - exp_labels: {severity: critical, instance: bad, redis: main}
            exp_annotations: {summary: "More than 5% of the calls to Redis fail."}

  - interval: 1m
    input_series:
      - {series: 'sluice_seckill_delivery_failures_total{instance="bad"}', values: '0+1x40'}
    alert_rule_test:
      - eval_time: 30m
        alertname: SluiceOrdersUndelivered
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "Orders keep failing to reach a sale's notify_url."}

  - interval: 1m
    input_series:
      - {series: 'sluice_seckill_delivery_failures_total{instance="good"}', values: '0+0x15 3+0x24'}
    alert_rule_test:
      - eval_time: 30m
        alertname: SluiceOrdersUndelivered
        exp_alerts: []

  - interval: 1m
    input_series:
      - {series: 'sluice_certificate_expiry_timestamp_seconds{instance="bad", certificate="shop"}', values: '864000+0x40'}
      - {series: 'sluice_certificate_expiry_timestamp_seconds{instance="good", certificate="shop"}', values: '2592000+0x40'}
    alert_rule_test:
      - eval_time: 30m
        alertname: SluiceCertificateExpiring
        exp_alerts:
          - exp_labels: {severity: warning, instance: bad, certificate: shop}
            exp_annotations: {summary: "A certificate expires within 14 days, or has not been issued."}

  - interval: 1m
    input_series:
      - {series: 'sluice_reloads_total{instance="bad", result="failed"}', values: '0+0x25 1+0x14'}
      - {series: 'sluice_reloads_total{instance="good", result="failed"}', values: '1+0x40'}
    alert_rule_test:
      - eval_time: 30m
        alertname: SluiceReloadFailed
        exp_alerts:
          - exp_labels: {severity: warning, instance: bad}
            exp_annotations: {summary: "A reload was refused, so the gateway runs its earlier configuration."}
