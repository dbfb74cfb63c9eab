package metrics

import (
	"testing"

	hdr "github.com/HdrHistogram/hdrhistogram-go"
	"github.com/stretchr/testify/require"
)

func TestBucketsAreHdrHistograms(t *testing.T) {
	library := hdr.New(1, MaxValue, significantDigits)
	require.NoError(t, library.RecordValue(MaxValue))
	bars := library.Distribution()
	require.Len(t, bars, numBuckets)
	for bucket, bar := range bars {
		require.Equal(t, bucket, bucketOf(bar.From))
		require.Equal(t, bucket, bucketOf(bar.To))
		require.Equal(t, bucket, bucketOf(valueOf(bucket)))
	}
}
