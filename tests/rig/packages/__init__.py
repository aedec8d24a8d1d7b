"""The real apt, dnf and zypper on recorded hosts, with repositories of empty stand-in packages."""
