"""A database applies a migration once, by name. An edit to a released one would reach only new databases."""

from tests.contract.releases import RELEASES, every_release, migration_checksums


def test_there_is_a_release_to_stay_compatible_with():
    assert RELEASES


@every_release
def test_released_migrations_are_unchanged_and_new_ones_come_after_them(release):
    released = list(release.json("migrations.json").items())
    assert list(migration_checksums().items())[: len(released)] == released, release.advice
