"""The only place where the parts are joined: one public function for each command."""
