# Add the receiver to your own configuration. Put the route first among your routes, and keep a
# route after it for the people who are paged today: an alert that matches a route leaves the default.
route:
  receiver: on-call
  routes:
    - receiver: standwatch
      continue: true
    - receiver: on-call

receivers:
  - name: on-call  # yours
  - name: standwatch
    webhook_configs:
      - url: http://localhost:8020/agent/signals
        send_resolved: true  # so that nothing is done for a problem that has gone
        # With STANDWATCH_TOKENS set, give it a token of the role "sender":
        # http_config: {authorization: {credentials_file: /etc/alertmanager/standwatch-token}}
