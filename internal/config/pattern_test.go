package config

import "testing"

func TestAPatternWithNoAnchorThatCanMatchPartOfANameIsRefused(t *testing.T) {
	for _, pattern := range []string{`^a$`, `^(.+)\.delay$`, `(.+)\.delay$`, `^orders\..*`, `.*`, `^(a|b)$`, `^ab$|^ac$`, `(?i)^a$`, `\Aa\z`, `^.*?(?:a|b).*$`, `^orders\.`, `\.delay$`} {
		mustParse(t, "sources: [{pattern: '"+pattern+"'}]")
	}
	for _, pattern := range []string{`orders`, `orders.*`, `(.+)\.delay`, `a|b`, `.*a.*?`} {
		refused(t, [][2]string{{"sources: [{pattern: '" + pattern + "'}]", "can match part of a name"}})
	}
}

func TestAPatternLeavesAnotherDeploymentsTopicsAlone(t *testing.T) {
	c := Default()
	c.Sources = []Source{{Pattern: "^.*$"}, {Topic: "shop.eu.dlq"}}
	for topic, want := range map[string]bool{
		"shop.eu.journal.emails.delay": false, "shop.eu.inbox": false, "shop.eu.topology": false, "tarry.dlq": false,
		"shop.eu.dlq": true, "shop.eu.orders": true, "bank.journal.eu": true, "tarry.inbox": true,
	} {
		if Finds(c, topic, map[string]bool{"shop.eu.topology": true}) != want {
			t.Errorf("whether %s is found should be %t", topic, want)
		}
	}
}
