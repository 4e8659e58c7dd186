gateway:
  public_url: https://tollbox.example # CHANGE
  # Where the ingress controller's pods are. Their X-Forwarded-For is believed.
  trusted_proxies: [10.0.0.0/8] # CHANGE
  # Sessions' saves and snapshots. Give it a whole bucket, and not the one for backups.
  store:
    url: https://your-saves.s3.us-east-1.amazonaws.com # CHANGE
    region: us-east-1 # CHANGE
    access_key_file: ../keys/s3-access.key
    secret_key_file: ../keys/s3-secret.key
  # For sessions' ports, with ports.yaml.
  #ports: {domain: tollbox-ports.example}

payment:
  pay_to: "0xYourAddress" # CHANGE
  network: base-sepolia # CHANGE to base for real money
  rpc_url_file: ../keys/rpc.url
  gas_key_file: ../keys/gas.key

executor:
  # Sessions that last longer move to another executor, with their files but not their processes.
  drain_sessions: 60s
  # It is used only if you add /sbin/mkfs.ext4 to the image.
  disk_folder: /var/lib/tollbox
