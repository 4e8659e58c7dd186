gateway:
  public_url: https://tollbox.example # CHANGE

payment:
  pay_to: "0xYourAddress" # CHANGE
  network: base-sepolia # CHANGE to base for real money
  rpc_url_file: ../keys/rpc.url
  gas_key_file: ../keys/gas.key
