groups:
  - name: shop-ops
    rules:
      - alert: NodeDiskFull
        # The node exporter's series need a "node" label that holds the node's name in Kubernetes.
        expr: |
          100 * min by (node) (
            node_filesystem_avail_bytes{mountpoint="/"} / node_filesystem_size_bytes{mountpoint="/"}) < 5
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: '{{ $labels.node }} has {{ $value | printf "%.1f" }}% of its disk left'
