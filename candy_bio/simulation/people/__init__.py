"""Simulated people: their hands, skin, veins and poses."""
