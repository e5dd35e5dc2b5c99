"""Who may come in when the worklist serves a department: its settings, accounts and sessions."""
