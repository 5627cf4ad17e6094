"""Holding trees and asking them questions."""
