# For compose.yaml. The repository's config.yaml explains every key.
data_dir: /var/lib/mammonode
broker: redis://127.0.0.1:6379/0
database: postgresql://mammonode:${DATABASE_PASSWORD}@127.0.0.1/mammonode
workers: {local: false}
study: {complete_quiet_seconds: 2, quiet_seconds: 10, max_age_days: null}
peers:
  - {ae_title: "*", host: 127.0.0.1, allow: [store]}
  - ae_title: PACS
    host: 127.0.0.1
    port: 4242
    allow: [store, query]
    send: [measurement_sr, seg, summary]
    commit: true
