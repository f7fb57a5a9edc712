package report

import (
	"encoding/xml"
	"fmt"
	"io"
)

type junitSuites struct {
	XMLName xml.Name `xml:"testsuites"`
	Suite   struct {
		Name     string      `xml:"name,attr"`
		Tests    int         `xml:"tests,attr"`
		Failures int         `xml:"failures,attr"`
		Cases    []junitCase `xml:"testcase"`
		Output   string      `xml:"system-out"`
	} `xml:"testsuite"`
}

type junitCase struct {
	Name    string        `xml:"name,attr"`
	Class   string        `xml:"classname,attr"`
	Failure *junitFailure `xml:"failure"`
}

type junitFailure struct {
	Message string `xml:"message,attr"`
	Text    string `xml:",chardata"`
}

// WriteJUnit writes a test case for each expectation.
func (r *Report) WriteJUnit(to io.Writer) error {
	var all junitSuites
	suite := &all.Suite
	suite.Name, suite.Tests, suite.Failures, suite.Output = r.Name, len(r.Expectations), r.broken(), r.setting()+"\n"
	for _, m := range r.abridged(shownMoments) {
		suite.Output += fmt.Sprintf("%v %s: %s\n", m.At, m.Kind, m.Text)
	}
	for _, e := range r.Expectations {
		each := junitCase{Name: e.Text, Class: r.Name}
		if !e.Passed {
			each.Failure = &junitFailure{Message: e.Measured}
		}
		for _, b := range e.Breaches {
			each.Failure.Text += b.Summary + "\n" + b.explanation(false)
		}
		suite.Cases = append(suite.Cases, each)
	}
	text, err := xml.MarshalIndent(all, "", "  ")
	if err == nil {
		_, err = fmt.Fprintf(to, "%s%s\n", xml.Header, text)
	}
	return err
}
