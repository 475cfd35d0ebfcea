groups:
  - name: sluice
    rules:
      - alert: SluiceServerErrors
        expr: |
          sum by (instance) (rate(sluice_requests_total{class="5xx"}[5m]))
            / sum by (instance) (rate(sluice_requests_total[5m])) > 0.05
        for: 5m
        labels: {severity: critical}
        annotations: {summary: "More than 5% of requests fail."}

      - alert: SluiceSlowRequests
        expr: histogram_quantile(0.99, sum by (instance, le) (rate(sluice_request_duration_seconds_bucket[5m]))) > 1
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "More than 1% of requests take over a second."}

      - alert: SluiceManyRefusals
        expr: |
          sum by (instance) (rate(sluice_rate_limited_requests_total[5m]))
            / sum by (instance) (rate(sluice_requests_total[5m])) > 0.25
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "Rate limits refuse more than a quarter of requests."}

      - alert: SluiceRedisFailing
        expr: rate(sluice_redis_failures_total[2m]) / rate(sluice_redis_calls_total[2m]) > 0.05
        for: 3m
        labels: {severity: critical}
        annotations: {summary: "More than 5% of the calls to Redis fail."}

      - alert: SluiceOrdersUndelivered
        expr: sum(increase(sluice_seckill_delivery_failures_total[11m])) > 0
        for: 15m
        labels: {severity: critical}
        annotations: {summary: "Orders keep failing to reach a sale's notify_url."}

      - alert: SluiceCertificateExpiring
        expr: sluice_certificate_expiry_timestamp_seconds - time() < 14 * 86400
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "A certificate expires within 14 days, or has not been issued."}

      - alert: SluiceReloadFailed
        expr: sum by (instance) (increase(sluice_reloads_total{result="failed"}[15m])) > 0
        for: 0m
        labels: {severity: warning}
        annotations: {summary: "A reload was refused, so the gateway runs its earlier configuration."}
