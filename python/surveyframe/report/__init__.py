"""Tables, workbooks and charts."""
