gateway:
  public_url: https://tollbox.example # CHANGE
  # Where the ingress controller's pods are. Their X-Forwarded-For is believed.
  trusted_proxies: [10.0.0.0/8] # CHANGE

payment:
  pay_to: "0xYourAddress" # CHANGE
  network: base-sepolia # CHANGE to base for real money
  rpc_url_file: ../keys/rpc.url
  gas_key_file: ../keys/gas.key

executor:
  # A session's usual time. executor.yaml gives the pod as long.
  drain_sessions: 900s
