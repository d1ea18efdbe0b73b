"""What runs in a pod beside a component: `setup` prepares its code, and `monitor` keeps its log and its success."""
