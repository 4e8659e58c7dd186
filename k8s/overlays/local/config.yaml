payments: off

gateway:
  public_url: http://127.0.0.1:8402
  store: {folder: /var/lib/tollbox/store}

executor:
  slots: 2
  sessions: 2
