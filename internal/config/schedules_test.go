package config

import "testing"

func TestASchedulesCronIsRefusedWithTheFix(t *testing.T) {
	const start = "schedules:\n  - name: a\n    target: b\n    cron: "
	refused(t, [][2]string{
		{start + "0 0 9 ? * 2", `:4: schedule "a": cron: "0 0 9 ? * 2" means different days to different schedulers; write "0 0 9 ? * MON" for what Quartz means`},
		{start + "0 0 9 1 1 ? 2150", "leave the year out"},
		{start + "@daily", "starts with @ in quotes"},
		{start + "*/5 * * * *", "in quotes"},
	})
}
