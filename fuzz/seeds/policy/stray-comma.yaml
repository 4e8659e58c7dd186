{version: "1"},
