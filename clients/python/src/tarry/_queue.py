"""What a consumer must know of its queue's declaration."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Lane:
    """A lane of a queue, as in Tarry's configuration."""

    name: str
    min_priority: int = 0
    weight: int = 0


@dataclass(frozen=True)
class Queue:
    name: str
    topic: str
    group: str
    lanes: tuple[Lane, ...]  # the highest first
    dead_letter: str
    deployment: str
    ttl_ms: int | None

    @property
    def inbox(self) -> str:
        return f"{self.deployment}.inbox"

    @property
    def shared(self) -> bool:
        return self.topic != self.name

    @property
    def topics(self) -> list[str]:
        if self.lanes:
            return [f"{self.name}.{lane.name}" for lane in self.lanes]
        return [self.topic, f"{self.name}.retry"] if self.shared else [self.name]

    def priority_for(self, topic: str, priority: int) -> int:
        """The priority itself if it leads to the lane that has this topic, or else one that does."""
        if not self.lanes:
            return priority
        lane = self.lanes[self.topics.index(topic)]
        chosen = next((other for other in self.lanes if priority >= other.min_priority), self.lanes[-1])
        return priority if chosen is lane else lane.min_priority
