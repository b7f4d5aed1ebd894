package apitypes

import "time"

// ClockHeader is on every answer of "tarry dev", with its Clock's AheadMs.
const ClockHeader = "Tarry-Clock-Ahead-Ms"

// A Clock is the test clock of "tarry dev".
type Clock struct {
	Now     time.Time `json:"now"`
	AheadMs int64     `json:"ahead_ms" doc:"How far it is ahead of the machine's clock."`
}

// An AdvanceRequest moves the test clock.
type AdvanceRequest struct {
	By string `json:"by" doc:"As in tarry-delay, and not negative. 0 only waits for what is due now."`
}
