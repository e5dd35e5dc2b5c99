"""The bundled family: a heat-map detector on the MIPs, and a 3D rechecker."""
