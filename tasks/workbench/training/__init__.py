"""Training that needs traced findings: mining the scan's mistakes, and the second look."""
